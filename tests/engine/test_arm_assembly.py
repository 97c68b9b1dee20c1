"""What the inner loop compiles to on Arm, which any machine can find out."""

import json
import subprocess
import sys

PROGRAM = r"""
import collections, json, re
from llvmlite import binding, ir
from gpt2_play.engine.kernels import jit

jit.is_arm, jit.has_feature = lambda: True, lambda name: False
from gpt2_play.engine.backends.cpu import tiles

binding.initialize_all_targets()
binding.initialize_all_asmprinters()
for triple, processor in (("arm64-apple-darwin", "apple-m1"), ("aarch64-unknown-linux-gnu", "neoverse-n1")):
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=processor, opt=3)
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 9), "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    tiles._tile(builder, tiles.TALLEST, 11, *function.args)
    builder.ret_void()
    parsed = binding.parse_assembly(str(module))
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(parsed, passes)
    print(json.dumps(collections.Counter(re.findall(r"^\t(\w+)", machine.emit_assembly(parsed), re.MULTILINE))))
"""


def test_32_multiply_adds_take_8_instructions():
    apple, neoverse = map(json.loads, subprocess.check_output([sys.executable, "-c", PROGRAM]).splitlines())
    rows, vectors = 2, 16  # in one turn of the loop
    for counts in (apple, neoverse):
        assert counts["smlal"] == counts["smlal2"] == 4 * rows * vectors
        assert not counts.keys() & {"smull", "smull2", "ext", "uzp1", "uzp2"}
        assert counts["addp"] == 4 * rows  # once a block
