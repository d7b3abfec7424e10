"""The model that workers run: features in, a community and its routes out. Needs only numpy and scipy."""

from snapstream.model.model import Model
from snapstream.model.placement import Placement

__all__ = ["Model", "Placement"]
