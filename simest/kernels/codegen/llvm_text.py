"""The LLVM text of generated functions.

LLVM's time grows faster than a function's length, so a long one is cut in pieces, which can be compiled side by side.
These work on one register's worth of lanes at a time: that takes less code, and leaves more values in registers.
"""

import itertools
import re
import struct
from collections.abc import Mapping, Sequence
from functools import cache

from llvmlite import ir

from simest.kernels.simd.memory import CHECKED, CPU_FEATURES, WIDTH
from simest.kernels.simd.vector_arithmetic import ARITHMETIC, FLOATS
from simest.model.graph import Expr, variable

LONGEST_FUNCTION, PIECE = 1500, 1000  # in steps
MODULE_SIZE = 200_000  # in characters
REGISTER = min(WIDTH, 8 if "+avx512f" in CPU_FEATURES else 4 if "+avx" in CPU_FEATURES else 2)  # in lanes
TRANSPARENT = ("mark", "surrogate")
_COMPARISONS = {"less": "olt", "at_most": "ole", "equal": "oeq"}
_LENGTHY = ("exp", "log", "sin", "cos")  # pieces call these, and short functions take them in

type Action = tuple[Expr, Expr | None]  # a value to compute, or to store in a place
type Places = Mapping[Expr, Expr]  # the variables from which values are loaded, in place of being computed


def operands(current: Expr) -> tuple[Expr, ...]:
    return current.args[:1] if current.op == "surrogate" else current.args


@cache
def _recipe(op: str, width: int) -> tuple[str, list[str]]:
    """Return an operation's instructions, as a format of its result and operands, and the declarations they need."""
    module = ir.Module()
    count = 2 if op in ("add", "mul", "div") else 1
    function = ir.Function(module, ir.FunctionType(FLOATS, [FLOATS] * count), op)
    block = function.append_basic_block()
    names = {ARITHMETIC[op](ir.IRBuilder(block), *function.args).name: "{0}"}
    names |= {argument.name: f"{{{k}}}" for k, argument in enumerate(function.args, 1)}

    def rewritten(part: object) -> str:
        text = re.sub(r"<((?:double|i64) [^,]+),[^>]*>", r"splat (\1)", str(part).strip())
        text = re.sub(r'%"([^"]+)"', lambda name: names.get(name[1], "{0}" + name[1]), text)
        return text.replace(f"<{WIDTH} x", f"<{width} x").replace(f".v{WIDTH}f64", f".v{width}f64")

    declarations = [rewritten(other).format("", "%x") for other in module.functions if other is not function]
    return "\n".join(map(rewritten, block.instructions)), declarations


@cache
def _dot_loop(width: int) -> str:
    """Return a function that sums two or more products, in two sums that the processor runs side by side."""
    floats = f"<{width} x double>"

    def product(name: str, at: str) -> str:
        return f"""
            %at.a{name} = getelementptr double, ptr %a, i64 {at}
            %at.b{name} = getelementptr double, ptr %b, i64 {at}
            %a{name} = load {floats}, ptr %at.a{name}
            %b{name} = load {floats}, ptr %at.b{name}
            %product{name} = fmul contract {floats} %a{name}, %b{name}"""

    return f"""define internal {floats} @dot.{width}(ptr %a, ptr %b, i64 %end) nounwind memory(argmem: read) {{
        start: {product("0", "0")}
            %first = and i64 %end, {WIDTH}
            %is_even = icmp eq i64 %first, 0
            %odd = select i1 %is_even, {floats} zeroinitializer, {floats} %product0
            br label %loop
        loop:
            %k1 = phi i64 [%first, %start], [%next, %loop]
            %sum1 = phi {floats} [%odd, %start], [%new1, %loop]
            %sum2 = phi {floats} [zeroinitializer, %start], [%new2, %loop]
            %k2 = add i64 %k1, {WIDTH} {product("1", "%k1")} {product("2", "%k2")}
            %new1 = fadd contract {floats} %sum1, %product1
            %new2 = fadd contract {floats} %sum2, %product2
            %next = add i64 %k2, {WIDTH}
            %more = icmp ult i64 %next, %end
            br i1 %more, label %loop, label %done
        done:
            %sum = fadd {floats} %new1, %new2
            ret {floats} %sum
    }}"""


class Modules:
    """`texts` gives the modules that hold all the functions that were added."""

    def __init__(self) -> None:
        self._definitions: list[tuple[str, dict[str, None]]] = []  # each with the declarations that it needs
        self._pieces: dict[str, str] = {}  # their names, by their text

    def add(self, name: str, regions: Sequence[str], actions: list[Action], loaded: Places) -> None:
        needs: dict[str, None] = {}
        arguments = [f"ptr %{region}" for region in regions]
        if len(actions) > LONGEST_FUNCTION:
            body = self._call_pieces(name, regions, actions, loaded, needs)
        else:
            body = _instructions(actions, loaded, needs, is_piece=False)
        if CHECKED:  # see `pointers.Access.call_address`
            arguments += [f"ptr %{region}.end" for region in regions]
            body = f"{_bounds_check(actions, loaded)}\n{body}\nret i1 0"
        else:
            body += "\nret void"
        head = f"define {'i1' if CHECKED else 'void'} @{name}({', '.join(arguments)}) nounwind"
        self._definitions.append((f"{head} {{\n{body}\n}}", needs))

    def texts(self) -> list[str]:
        groups: list[list[tuple[str, dict[str, None]]]] = []
        size = MODULE_SIZE
        for definition in self._definitions:
            if size >= MODULE_SIZE:
                groups.append([])
                size = 0
            groups[-1].append(definition)
            size += len(definition[0])
        texts = []
        for group in groups:
            defined = {_name_in(text) for text, _ in group}
            needs = {need: None for _, own in group for need in own if _name_in(need) not in defined}
            texts.append("\n".join([*(text for text, _ in group), *needs]))
        return texts

    def _call_pieces(
        self, name: str, regions: Sequence[str], actions: list[Action], loaded: Places, needs: dict[str, None]
    ) -> str:
        """Define short functions that hand values on through a run on the stack, and return the calls of them."""
        pieces = list(itertools.batched(actions, PIECE, strict=False))
        uses = [
            dict.fromkeys(
                used
                for step, place in piece
                for used in ((step,) if place else () if step in loaded else operands(step))
            )
            for piece in pieces
        ]
        last = {used: number for number, own in enumerate(uses) for used in own}
        written = {place for _, place in actions if place}
        places, handed, free, size, names = dict(loaded), set[Expr](), list[Expr](), 0, []
        arguments = ", ".join(f"ptr %{region}" for region in (*regions, "handed"))
        for number, piece in enumerate(pieces):
            work: list[Action] = []
            slots, own = dict[Expr, Expr](), dict[str, None]()
            for step, place in piece:
                work.append((step, place))
                is_lasting = step.op == "const" or (step in loaded and loaded[step] not in written)
                if place is None and last.get(step, 0) > number and not is_lasting:
                    slots[step] = free.pop() if free else variable("handed", (size := size + 1) - 1)
                    work.append((step, slots[step]))
            text = f"({arguments}) nounwind {{\n{_instructions(work, places, own, is_piece=True)}\nret void\n}}"
            if text not in self._pieces:
                self._pieces[text] = f"{name}.{number}"
                self._definitions.append((f"define void @{name}.{number}{text}", own))
            names.append(self._pieces[text])
            needs[f"declare void @{names[-1]}({arguments}) nonlazybind nounwind"] = None
            free += [places[used] for used in uses[number] if used in handed and last[used] == number]
            places |= slots
            handed.update(slots)
        lines = [f"%handed = alloca <{REGISTER} x double>, i64 {max(size, 1)}"]
        for lane in range(0, WIDTH, REGISTER):
            lines += [f"%{region}.{lane} = getelementptr double, ptr %{region}, i64 {lane}" for region in regions]
            given = ", ".join(f"ptr %{region}.{lane}" for region in regions)
            lines += [f"call void @{piece}({given}, ptr %handed)" for piece in names]
        return "\n".join(lines)


def _name_in(text: str) -> str:
    return text[text.index("@") : text.index("(")]


def _instructions(actions: Sequence[Action], loaded: Places, needs: dict[str, None], is_piece: bool) -> str:
    """Return the actions as text. `needs` gathers what must stand beside it."""
    width = REGISTER if is_piece else WIDTH
    floats, truths = f"<{width} x double>", f"<{width} x i1>"
    lines: list[str] = []
    values: dict[Expr, str] = {}
    is_truth: set[str] = set()

    def emit(instruction: str) -> str:
        lines.append(f"%v{len(lines)} = {instruction}")
        return f"%v{len(lines) - 1}"

    def address(place: Expr, beyond: int = 0) -> str:
        region, index = place.label
        offset = 8 * (index + beyond) * (width if region == "handed" else WIDTH)
        return emit(f"getelementptr inbounds i8, ptr %{region}, i64 {offset}")

    def known(current: Expr) -> str:
        if current not in values:
            values[current] = compute(current)
        return values[current]

    def number(current: Expr) -> str:
        value = known(current)
        if value in is_truth:
            return emit(f"select {truths} {value}, {floats} splat (double 1.0), {floats} zeroinitializer")
        return value

    def compute(current: Expr) -> str:
        op, args = current.op, current.args
        if current in loaded:
            return emit(f"load {floats}, ptr {address(loaded[current])}")
        if op == "const":
            return f"splat (double 0x{struct.pack('>d', current.label).hex()})"
        if op in TRANSPARENT:
            return known(args[0])
        if op == "select":
            if (condition := known(args[0])) not in is_truth:
                condition = emit(f"fcmp une {floats} {condition}, zeroinitializer")
            return emit(f"select {truths} {condition}, {floats} {number(args[1])}, {floats} {number(args[2])}")
        if op == "dot":
            needs[_dot_loop(width)] = None
            (first, count), runs = current.label, (loaded[run] for run in args)
            starts = ", ".join(f"ptr {address(run, first)}" for run in runs)
            return emit(f"call {floats} @dot.{width}({starts}, i64 {count * WIDTH})")
        given = [number(arg) for arg in args]
        if op in _COMPARISONS:
            is_truth.add(result := emit(f"fcmp {_COMPARISONS[op]} {floats} {given[0]}, {given[1]}"))
            return result
        recipe, declarations = _recipe(op, width)
        if declarations:
            needs.update(dict.fromkeys(declarations))
        if is_piece and op in _LENGTHY:
            head = f"define internal {floats} @vector.{op}({floats} %x) nounwind memory(none)"
            needs[f"{head} {{\n{recipe.format('%y', '%x')}\nret {floats} %y\n}}"] = None
            return emit(f"call {floats} @vector.{op}({floats} {given[0]})")
        lines.append(recipe.format(result := f"%v{len(lines)}", *given))
        return result

    for step, place in actions:
        if place is None:
            known(step)
        else:
            lines.append(f"store {floats} {number(step)}, ptr {address(place)}")
    return "\n".join(lines)


def _bounds_check(actions: list[Action], loaded: Places) -> str:
    """Return instructions that leave the function with 1 if one of its runs is too short."""
    lengths: dict[str, int] = {}
    for place in (*loaded.values(), *(place for _, place in actions if place)):
        lengths[place.label[0]] = max(lengths.get(place.label[0], 0), place.label[1] + 1)
    lines = []
    for region, length in lengths.items():
        lines += [
            f"%{region}.needed = getelementptr <{WIDTH} x double>, ptr %{region}, i64 {length}",
            f"%{region}.short = icmp ugt ptr %{region}.needed, %{region}.end",
            f"br i1 %{region}.short, label %short, label %{region}.fits",
            f"{region}.fits:",
        ]
    return "\n".join([*lines, "br label %body", "short:", "ret i1 1", "body:"])
