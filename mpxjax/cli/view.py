"""Play an output folder's results in the browser, or write one clip as an offline page."""

import contextlib
import threading
import webbrowser

from mpxjax._errors import InputError
from mpxjax.cli import stored_flags
from mpxjax.cli.console import one_line
from mpxjax.cli.flags import Flags, flag
from mpxjax.io.files import user_path, write_text
from mpxjax.runtime.devices import use_cpu_only

OPERANDS = "OUT"


FLAGS = [
    *stored_flags.FLAGS,
    flag("html", str, None, "Write the clip to this self-contained page, and exit."),
    flag("port", int, 0, "On 127.0.0.1; 0 takes a free one.", lower_bound=0, upper_bound=65535),
    flag("browser", bool, True, "Open the browser. --nobrowser only prints the URL."),
]


def run(values: Flags, operands: list[str]) -> int:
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
        print(one_line(f"Wrote {file}"))
        return 0
    viewer = Viewer(stored, clip, bodies, values.port)
    with viewer, contextlib.suppress(KeyboardInterrupt):  # That is the usual way to finish.
        print(f"Viewing at {viewer.url} (Ctrl-C stops it)", flush=True)
        if values.browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
        viewer.serve_forever()
    return 0
