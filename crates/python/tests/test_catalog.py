import json
import os
import subprocess

import pytest

import hwtally
from hwtally import catalog


def test_processors_are_listed():
    cpus = {cpu.name: cpu for cpu in catalog.cpus()}
    assert cpus["pentium3"].counters == (0, 1) and "skl" in cpus["skylake"].other_names


def test_a_search_finds_events_presets_and_metrics():
    found = {entry.name: entry for entry in catalog.search("L2 miss", cpu="skylake")}
    assert found["L2_RQSTS.MISS"].kind == "native" and "INST_RETIRED.ANY" not in found
    assert {entry.kind for entry in found.values()} == {"native", "preset", "metric"}
    [preset] = catalog.search("PAPI_TOT_INS", cpu="pentium3")
    assert preset.definition == "INST_RETIRED"
    assert catalog.search("top-down", cpu="skylake") and not catalog.search("top-down", cpu="p5")


@pytest.mark.parametrize("cpu", ["pentium3", "skylake", "alderlake", "amdzen4"])
@pytest.mark.parametrize("words", ["", "L2 miss", "l2_rqsts:miss", "top-down", "cycles", "mine"])
def test_a_search_finds_what_the_programs_list_does(cpu, words, tmp_path, monkeypatch):
    program = os.environ.get("HWTALLY_PROGRAM") or pytest.skip("HWTALLY_PROGRAM is not set")
    (tmp_path / "metrics.toml").write_text('[metrics]\nmine = "cycles / 2"\n')
    monkeypatch.setenv("HWTALLY_DEFINITIONS", str(tmp_path / "metrics.toml"))
    command = [program, "list", "--format=json", f"--cpu={cpu}", *words.split()]
    fields = ["name", "kind", "cpu", "description", "definition"]
    assert catalog.search(words, cpu=cpu) == tuple(
        catalog.Entry(*map(row.get, fields), row.get("approximate", False))
        for row in json.loads(subprocess.check_output(command))
    )


def test_a_search_finds_a_preset_by_another_tools_name():
    found = catalog.search("L1_data_misses", cpu="skylake")
    assert "PAPI_L1_DCM" in [entry.name for entry in found]


def test_encoding_and_decoding_agree_with_the_manual():
    encoding = catalog.encode("INST_RETIRED:u", cpu="pentium3")
    assert encoding.registers == {"EVTSEL": 0x4100C0}
    assert (encoding.perf.config, encoding.perf.exclude_kernel) == (0xC0, True)
    assert catalog.decode([0x4100C0], cpu="pentium3")[0] == encoding


def test_events_that_want_one_counter_take_two_passes():
    passes = catalog.plan(["MUL", "DIV"], cpu="pentium3")
    assert passes == ((catalog.Placement("MUL", 1),), (catalog.Placement("DIV", 1),))


def test_presets_and_metrics_encode_as_their_events():
    assert catalog.encode("PAPI_TOT_INS:u", cpu="pentium3").registers == {"EVTSEL": 0x4100C0}
    assert [part.code for part in catalog.encode_all("PAPI_BR_NTK", cpu="pentium3")] == [0xC4, 0xC9]
    with pytest.raises(hwtally.Error, match="encode_all"):
        catalog.encode("ipc", cpu="pentium3")


def test_a_metrics_inputs_share_a_pass_and_the_events_that_are_counted_anyway(tmp_path):
    file = tmp_path / "metrics.toml"
    file.write_text('[metrics]\nmine = "L2_LD / instructions"\n')
    passes = catalog.plan(
        ["mine", "PAPI_TOT_INS", "MUL", "FLOPS"], cpu="pentium3", definitions=file
    )
    names = sorted(sorted(placed.event for placed in each) for each in passes)
    assert names == [["FLOPS", "MUL"], ["L2_LD", "PAPI_TOT_INS"]]
    with pytest.raises(hwtally.Error, match="alderlake/cpu_"):
        catalog.plan("ipc", cpu="alderlake")


def test_unknown_names_get_suggestions():
    with pytest.raises(hwtally.Error, match="skylake") as caught:
        catalog.search(cpu="skylak")
    assert caught.value.kind == "unknown-cpu"
    with pytest.raises(hwtally.Error, match="INST_RETIRED"):
        catalog.encode("INST_RETIRD", cpu="pentium3")


def test_perfs_spellings_lists_and_groups_are_taken():
    encoding = catalog.encode("cpu_atom/event=0xc4,cmask=1,name=mine/u", cpu="alderlake")
    assert (encoding.event, encoding.registers) == ("mine", {"EVTSEL": 0x14100C4})
    (only,) = catalog.plan("{cycles,topdown-retiring},page-faults", cpu="icelake")
    assert [(placed.event, placed.counter) for placed in only] == [
        ("slots", 35),
        ("cycles", 33),
        ("topdown-retiring", None),
    ]
