"""`ray start`, without the two parts of Ray that query a cloud's metadata server."""

from unittest import mock

from ray.scripts import scripts

# The dashboard's process does so even with the dashboard and usage statistics turned off.
with (
    mock.patch("ray._private.node.Node.start_api_server"),
    mock.patch("ray._private.accelerators.tpu._get_tpu_metadata", return_value=None),
):
    scripts.main()
