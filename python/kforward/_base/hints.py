"""What `typing` lacks in Python 3.10."""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from typing_extensions import Self as Self
else:
    Self = TypeVar("Self")
