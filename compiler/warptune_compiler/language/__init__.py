"""Programs as typed terms, whatever made them.

    terms.py        the kinds of term, and `Definition`, which is a whole op in terms
    build.py        `TermBuilder`: declares inputs, shares equal terms and checks shapes
    elementwise.py, reductions.py, views.py    the operations, each a function of a builder
    shapes.py, bits.py    more of them: broadcast_to, pad, split and their kin; bitcast and fp4
    composites.py, norms.py    functions written in those operations, with the operators of formulas.py
    library.py      composites such as softmax: one term each, with its expansion
    extents.py      arithmetic on dynamic sizes
    key.py          a definition to the op's key
    expand.py       a definition to an `Op`, whose graph graph_builder.py makes
    printer.py      a definition back to a spec
    widen.py        a definition in f64, as a reference
    resize.py       a definition at other shapes, with ties.py and equations.py

Terms record what a program says, so the key is theirs. How they expand into the graph is free to change.
Whatever is wrong with a program raises `Fault`, whose `report` gives the error for the user.

    build = TermBuilder([DynamicSize("T", (1, 64))])
    x = build.input("x", F32, (build.size("T"), 128))
    y = normalise(build, "softmax", apply(build, "mul", x, build.scalar("scale", 0.125)), -1)
    op = to_op(build.define({"y": y}))
"""
