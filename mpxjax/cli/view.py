"""Play an output folder's results in the browser, or write one clip as an offline page."""

import contextlib
import threading
import webbrowser

from absl import flags

from mpxjax._errors import InputError
from mpxjax.cli import console, stored_flags
from mpxjax.io.files import user_path, write_text
from mpxjax.runtime.devices import use_cpu_only

OPERANDS = "OUT"


def define_flags(values: flags.FlagValues) -> None:
    stored_flags.define(values)
    flags.DEFINE_string(
        "html", None, "Write the clip to this self-contained page, and exit.", flag_values=values
    )
    flags.DEFINE_integer(
        "port", 0, "The port on 127.0.0.1; 0 takes a free one.", 0, 65535, flag_values=values
    )
    flags.DEFINE_boolean(
        "browser", True, "Open the browser. --nobrowser only prints the URL.", flag_values=values
    )


def run(values: flags.FlagValues, operands: list[str]) -> int:
    file = None if values.html is None else user_path(values.html)
    if file and file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html is {values.html!r}. Give a file name that ends in .html.")
    stored = stored_flags.stored_output(values, operands)
    clip, bodies = stored_flags.chosen(values, stored)
    use_cpu_only()
    from mpxjax.view.page import offline_page  # They import JAX.
    from mpxjax.view.server import Viewer

    if file:
        write_text(file, offline_page(stored.results(clip, bodies)))
        print(console.one_line(f"Wrote {file}"))
        return 0
    # Ctrl-C is the usual way to finish, not a fault.
    with (
        Viewer(stored, clip, bodies, values.port) as viewer,
        contextlib.suppress(KeyboardInterrupt),
    ):
        print(f"Viewing at {viewer.url} (Ctrl-C stops it)", flush=True)
        if values.browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
        viewer.serve_forever()
    return 0
