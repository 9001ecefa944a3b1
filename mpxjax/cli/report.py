"""Write one HTML page on the quality of an output folder."""

from mpxjax._errors import InputError
from mpxjax.cli import stored_flags
from mpxjax.cli.flags import Flags, flag
from mpxjax.io.files import user_path, write_text
from mpxjax.io.ownership import check_ours, starting
from mpxjax.runtime.devices import use_cpu_only
from mpxjax.view import extra

OPERANDS = "OUT"


FLAGS = [*stored_flags.FLAGS, flag("out", str, None, "The page. Default: OUT/report.html.")]


def run(values: Flags, operands: list[str]) -> int:
    extra.require("matplotlib")
    use_cpu_only()
    from mpxjax.view.report import report_page  # It imports the extra.

    stored, pair = stored_flags.stored_output(values, operands), None
    page = user_path(values.out) if values.out else stored.path / "report.html"
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {values.out!r}. Give a file that ends in .html.")
    if not values.out:
        check_ours(page, starting(rb"<!doctype html>\n<html .{,80}<title>mpxjax report</title>"))
    if values.clip or values.bodies or len(stored.manifest["clip"]) == 1:
        clip, bodies = stored_flags.chosen(values, stored)
        if len(bodies) != 1:
            raise InputError(
                f"the plot of terms is for one pair. Add --bodies={bodies[0]}, or another."
            )
        pair = clip, bodies[0]
    write_text(page, report_page(stored, pair))
    print(f"Wrote {page}")
    return 0
