"""The setting of the backends whose keepers write the log."""

from gateway_server.traits import Size, format_size

from ._node.log_reader import DEFAULT_LIMIT, SMALLEST_LIMIT


class LogLimit(Size):
    def __init__(self) -> None:
        super().__init__(
            format_size(DEFAULT_LIMIT),
            help="The most disk that one member's log takes. Its start is cut, and at least a "
            f"quarter of this is kept. At least {format_size(SMALLEST_LIMIT)}.",
        )

    def parse(self, value: object) -> int:
        if (size := super().parse(value)) < SMALLEST_LIMIT:
            raise ValueError(f"must be at least {format_size(SMALLEST_LIMIT)}")
        return size
