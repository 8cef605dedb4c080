"""`earmark serve`"""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import common
from earmark.cli.gallery import GalleryModel
from earmark.errors import require_extra


def serve(
    gallery: Annotated[Path, typer.Option(metavar="FILE", help="The known people. It is made if need be.")],
    model: GalleryModel = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            metavar="SECRET", envvar="EARMARK_TOKEN", help="What clients must send. Other users can see an option."
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which clients reach this machine.")
    ] = None,
    certificate: Annotated[
        Path | None,
        typer.Option(metavar="FILE.pem", help="Serve HTTPS, with the certificate and the key in this file."),
    ] = None,
    max_upload: Annotated[float, typer.Option(metavar="MB", min=0.01, max=10**7, help="The largest request.")] = 4000,
    max_hours: Annotated[float, typer.Option(metavar="HOURS", min=0.001, max=48, help="The longest recording.")] = 8,
    max_queue: Annotated[int, typer.Option(metavar="N", min=1, help="The most requests at once.")] = 256,
    float32: common.Float32 = False,
    workers: common.Workers = None,
) -> None:
    """Serve a web page and an HTTP API.

    They verify, enrol, identify and diarize.
    It runs until Ctrl-C or SIGTERM, and then finishes the requests that it has accepted.
    """
    require_extra("serve")
    from earmark.service import server
    from earmark.service.access import Access
    from earmark.service.limits import Limits

    access = Access(host, token, tuple(allow_host or ()))
    server.start_log()
    with server.listen(host, port) as listener:
        known = server.open_gallery(gallery, model, workers=workers, float32=float32)
        server.run(listener, known, access, Limits(max_upload, max_hours, max_queue), certificate)
