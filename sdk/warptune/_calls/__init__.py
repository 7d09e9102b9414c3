"""Calling a kernel: from arrays to a launch, or to a run of the emulator.

layout    everything about a call's arrays but their addresses; checked once
variant   the generated code for one schedule and one class of layouts
route     a variant's launch, with the allocations and copies that a layout needs around it
shortcut  generated Python that recognises one layout and runs its route
"""
