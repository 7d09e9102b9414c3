"""Alembic's entry point. The caller supplies an open connection, and for autogenerate the models too."""

from alembic import context

_given = context.config.attributes
context.configure(
    connection=_given["connection"], transactional_ddl=True, render_as_batch=True, **_given.get("options", {})
)
with context.begin_transaction():
    context.run_migrations()
