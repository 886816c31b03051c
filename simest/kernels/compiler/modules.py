"""One LLVM module for each Python module of compiled functions. Each is compiled alone, and they meet when loaded."""

import ast
import inspect
import sys
from functools import cache

from llvmlite import ir

from simest.kernels.compiler.expressions import Function, symbol_of
from simest.kernels.compiler.kinds import BOOL, FLOAT, LANES, MASK, kind_of
from simest.kernels.compiler.statements import Definition, translate
from simest.kernels.simd.lanes import IS_INLINED, Primitive
from simest.kernels.simd.vector_arithmetic import FLOATS, TRUTHS

_TYPES = {LANES: FLOATS, MASK: TRUTHS, FLOAT: ir.DoubleType(), BOOL: ir.IntType(1)}
# Calls out of a module go through its table of addresses, as llvmlite's loader reserves no memory for stubs.
# Declarations say so with `nonlazybind`, and this flag says it of the calls that LLVM adds, such as `memset`.
_FLAGS = '!llvm.module.flags = !{!0}\n!0 = !{i32 7, !"RtLibUseGOT", i32 1}'


def modules_for(entry: Function) -> list[str]:
    """Return the LLVM text of the entry's module, and of all that it calls into."""
    names, texts = [entry.__module__], []
    for name in names:
        text, needed = _module(name)
        texts.append(text)
        names += [other for other in needed if other not in names]
    return texts


@cache
def _module(name: str) -> tuple[str, list[str]]:
    """Return a module's text, and the names of the others that it calls."""
    own = [function for function in list(IS_INLINED) if function.__module__ == name]
    functions = [function for function in own if not IS_INLINED[function]]
    public = {function for function in functions if not function.__name__.startswith("_")}
    public |= {
        callee for other in own if IS_INLINED[other] for callee in _definition(other).callees if callee in functions
    }
    parts, needed, primitives = dict[str, str](), dict[str, None](), ir.Module()
    for function in functions:
        definition = _definition(function)
        linkage = "" if function in public else "internal"
        parts = definition.globals | parts | {definition.symbol: f"define {linkage} {definition.text}"}
        for callee in definition.callees:
            if isinstance(callee, Primitive):
                _define(callee, primitives)
            elif not IS_INLINED[callee]:
                needed[callee.__module__] = None
            elif callee not in functions:
                functions.append(callee)
    parts |= {function.name: str(function) for function in primitives.functions}
    return "\n".join([*parts.values(), _FLAGS]), list(needed)


@cache
def _definition(function: Function) -> Definition:
    return translate(function, _nodes(function.__module__)[function.__name__])


@cache
def _nodes(name: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(inspect.getsource(sys.modules[name]))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _define(primitive: Primitive, module: ir.Module) -> None:
    if symbol_of(primitive) not in module.globals:
        result, *arguments = (_TYPES[kind_of(own)] for own in (primitive.result, *primitive.arguments))
        function = ir.Function(module, ir.FunctionType(result, arguments), symbol_of(primitive))
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(primitive.emit(builder, *function.args))
