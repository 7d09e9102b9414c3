"""Options that several commands take, and their exit statuses."""

from __future__ import annotations

from typing import Literal, get_args

import click

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130  # exit statuses

Evidence = Literal["measured", "estimated"]
EVIDENCE = click.Choice(get_args(Evidence))

spec = click.argument("spec")
specs = click.argument("specs", metavar="[SPEC]...", nargs=-1)
server = click.option(
    "--server", metavar="URL", help="Use this service, not a database. Default: WARPTUNE_URL, if set."
)
db = click.option("--db", metavar="URL", help="A SQLAlchemy URL. Default: WARPTUNE_DB, else SQLite in WARPTUNE_HOME.")
target = click.option(
    "--target", metavar="T", help="A GPU model. Default: the local one, else the service's only one, else h100-sxm."
)
size = click.option(
    "--size", metavar="N=V", multiple=True, help="Override a size: H=8192 fixes it; T=1,64 or T=[64] makes it dynamic."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
tag = click.option("--tag", metavar="NAME", help="Only ops with this tag.")
require = click.option(
    "--require", type=EVIDENCE, help="Exit with 1 unless every size has at least this evidence, and is not stale."
)
