"""What an audit finds."""

from attrs import frozen


@frozen
class Finding:
    """`subject` is the column, step or model at fault, and `value` the size of the evidence."""

    check: str
    subject: str | None
    value: float
    finding: str
    advice: str
