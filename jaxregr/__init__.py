from ._search.search import search
from ._core.primitives import Primitive
