"""From LLVM text to object files, on every CPU.

llvmlite lets one thread into LLVM at a time, so the work is shared among processes. They run this file as a script,
which is why it imports nothing of simest's.
"""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm

TEXT_PER_PROCESS = 150_000  # in characters; with fewer, starting a process costs more than it saves


def target_machine(triple: str, cpu: str, features: str) -> llvm.TargetMachine:
    """Return LLVM's back end for a system, set up for code that is loaded into a running process."""
    # The small code model reaches constants directly, but LLVM aborts on it in Windows and on Apple silicon.
    is_x86 = triple.startswith("x86_64")
    is_small = is_x86 and "linux" in triple
    relocation = "pic" if is_small else "static" if is_x86 else "default"
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=2, reloc=relocation, codemodel="small" if is_small else "jitdefault", jit=True
    )


def host() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return target_machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def object_file(text: str, optimise: bool) -> bytes:
    target = host()
    if optimise:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = tuning.slp_vectorization = False
        builder = llvm.create_pass_builder(target, tuning)
        builder.getModulePassManager().run(module, builder)
        text = str(module)
    if not llvm.get_host_cpu_features().get("avx512f"):
        # LLVM would turn `x = where(mask, y, x)` into AVX2's masked store, which is many times slower on AMD's CPUs.
        text = re.sub(r"store (?=<\d+ x double>)", "store volatile ", text)
    return bytes(target.emit_object(llvm.parse_assembly(text)))


def object_files(texts: Sequence[str], optimise: bool) -> list[bytes]:
    """Compile each text alone, so that the result does not depend on the number of processes."""
    count = min(os.process_cpu_count() or 1, len(texts), sum(map(len, texts)) // TEXT_PER_PROCESS)
    shares: list[list[str]] = [[] for _ in range(max(count, 1))]
    for text in sorted(texts, key=len, reverse=True):
        min(shares, key=lambda share: sum(map(len, share))).append(text)

    def elsewhere(share: list[str]) -> dict[str, bytes]:
        command, order = [sys.executable, "-P", __file__], pickle.dumps((share, optimise))
        done = subprocess.run(command, input=order, capture_output=True, check=False)
        return {} if done.returncode else dict(zip(share, pickle.loads(done.stdout), strict=True))

    with ThreadPoolExecutor(len(shares)) as threads:
        others = threads.map(elsewhere, shares[1:])
        made = {text: object_file(text, optimise) for text in shares[0]}
        for other in others:
            made |= other
    return [made.get(text) or object_file(text, optimise) for text in texts]  # a failure shows its error here


if __name__ == "__main__":
    given, optimises = pickle.load(sys.stdin.buffer)
    pickle.dump([object_file(text, optimises) for text in given], sys.stdout.buffer)
