import pytest
import torch
import tuning_rig
from exports import Function, check, export
from sweeps import sampled


@pytest.mark.parametrize("layers", sampled([1, 2], quick=[2]))
@pytest.mark.parametrize("both_ways", sampled([False, True], quick=[False]))
def test_tuned_grus_match_pytorch(tmp_path, both_ways, layers):
    gru = torch.nn.GRU(5, 10, layers, batch_first=True, bidirectional=both_ways)
    module, path = Function(gru, gru).eval(), tmp_path / "model.pt2"
    torch.export.save(export(module, torch.randn(1, 3, 5)), path)
    session = tuning_rig.tune_recurrent_layers(path, tmp_path / "records.jsonl", layers)
    check(session, module, torch.randn(1, 3, 5))
