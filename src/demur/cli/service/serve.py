"""`demur serve`."""

from contextlib import closing
from typing import Annotated

import typer

from demur.cli import options
from demur.cli.output import notice
from demur.core.errors import missing_extra


@options.for_settings(*options.GATE, *options.SIEM, "close", "temporal")
def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8787,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Keep a gate running, and decide the records that token holders post to it."""
    import logging
    from importlib.util import find_spec
    from ipaddress import ip_address

    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise missing_extra("serving", "server")

    from demur.cli.terminal import tell
    from demur.files.reading.documents import Warnings
    from demur.integrations.hooks.profile import HookProfile
    from demur.server.app import listen, run
    from demur.server.server_gate import ServerGate, ignore_hangups
    from demur.server.tokens import Tokens

    logging.basicConfig(format="demur: %(message)s")
    ignore_hangups()
    given, warnings = options.given(context), Warnings()
    if (settings := options.settings_from(context)).siem or settings.close:
        from demur.cli.service.first_sync import with_history

        given = with_history(given)
        if not settings.close:
            notice("the SIEM is synchronised in shadow mode; to close alerts there, add --close")
    with (
        closing(ServerGate(given, {"claude-code": HookProfile}, warnings)) as gate,
        listen(host, port) as listener,
    ):
        tell(warnings)
        tokens = Tokens(gate.home)
        if secret_file := tokens.create_first():
            notice(f"made a token for the Claude Code hook alone; its secret is in {secret_file}")
        if names := [each.name for each in tokens.all() if each.lacks_a_job and not each.revoked]:
            notice(
                f"these tokens have no stated job, so their alerts are untrusted and their tool calls refused: "
                f"{', '.join(names)}; give each one with `demur tokens limit NAME --format FORMAT`"
            )
        address, port = listener.getsockname()[:2]
        if not ip_address(address).is_loopback:
            notice("tokens and decisions travel unencrypted; put a TLS proxy in front of this address")
        shown = f"[{address}]" if ":" in address else address

        def announce() -> None:
            notice(f"listening on http://{shown}:{port}")
            notice("to send alerts, make a token with `demur tokens new NAME --format FORMAT`")
            notice("to review, open that address and sign in with `demur tokens new NAME --role review`")

        run(gate, listener, announce)
