import pytest
import torch
import tuning_rig
from exports import Function, check, export


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("both_ways", [False, True])
def test_tuned_grus_match_pytorch(tmp_path, both_ways, layers):
    gru = torch.nn.GRU(5, 10, layers, batch_first=True, bidirectional=both_ways)
    module, path = Function(gru, gru).eval(), tmp_path / "model.pt2"
    torch.export.save(export(module, torch.randn(1, 3, 5)), path)
    session = tuning_rig.tune_recurrent_layers(path, tmp_path / "records.jsonl", layers)
    check(session, module, torch.randn(1, 3, 5))
