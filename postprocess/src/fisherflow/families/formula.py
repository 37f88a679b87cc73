"""Evaluates the formulas that a result holds as text."""

import ast
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fisherflow.result import Array, ResultError

_SAME_IN_NUMPY = "exp expm1 log log1p sqrt sin cos tan tanh sinh cosh abs sign floor mod".split()
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY},
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "min": np.minimum,
    "max": np.maximum,
    "step": lambda x: np.heaviside(x, 1.0),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "lgamma": np.vectorize(math.lgamma, otypes=[float]),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


# A number, or a name in any alphabet.
_WORD = re.compile(r"([0-9.]+(?:[eE][-+]?[0-9]+)?)|[\w\x80-\U0010ffff]+")


def evaluate(text: str, variables: Mapping[str, Array]) -> Array:
    """The formula at the points that `variables` give. The text is never run as code."""
    known: dict[str, Any] = {"pi": math.pi, "inf": math.inf, **variables}

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=str(name)) if name in known:
                return known[name]
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](value(operand))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](value(left), value(right))
            case ast.Call(func=ast.Constant(str(name)), args=arguments) if name in _FUNCTIONS:
                return _FUNCTIONS[name](*map(value, arguments))
        raise ResultError(f"cannot evaluate the formula {text}")

    # Names are quoted, since Python reserves some, as `lambda`, and respells others, as µ.
    source = _WORD.sub(lambda word: word[1] or repr(word[0]), text).replace("^", "**")
    shape = np.broadcast_shapes(*(array.shape for array in variables.values()))
    return np.broadcast_to(value(ast.parse(source, mode="eval").body), shape)
