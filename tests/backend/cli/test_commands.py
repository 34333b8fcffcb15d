import json
import subprocess
import sys
from dataclasses import replace

import pytest

from eventsift import Extractor
from eventsift.formats.jsonl import read_jsonl, write_jsonl
from eventsift_backend.cli import main
from samples import ENCODER, NEWS, get_content


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    write_jsonl(NEWS[:12], tmp_path / "news.jsonl")

    def run_command(line, expected_status=0):
        monkeypatch.setattr(sys, "argv", ["eventsift", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == expected_status, output.err
        return output

    return run_command


def test_help_imports_no_heavy_library():
    code = "import sys, eventsift_backend.cli as c; c.app(['--help'], standalone_mode=False); print(*sys.modules)"
    tokens = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "convert" in tokens and {"torch", "numpy", "fastapi", "pydantic"}.isdisjoint(tokens)


def test_server_import_does_not_load_torch():
    code = "import sys, eventsift_backend.server.app; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("format_name", ["brat", "label-studio"])
def test_convert_round_trips_through_each_format(run_cli, tmp_path, format_name):
    corpus = [*NEWS[:11], replace(NEWS[11], events=(), entities=(), labelled=False)]
    write_jsonl(corpus, tmp_path / "news.jsonl")
    run_cli(f"convert news.jsonl --to {format_name} --out converted")
    run_cli("convert converted --to jsonl --out restored.jsonl")
    restored = {d.id: (get_content(d), d.labelled) for d in read_jsonl(tmp_path / "restored.jsonl")}
    assert restored == {d.id: (get_content(d), d.labelled) for d in corpus}
    assert "could be lost" in run_cli(f"convert news.jsonl --to {format_name} --out converted", 1).err


def test_export_without_config_is_converted_and_warnings_are_printed(run_cli, tmp_path):
    run_cli("convert news.jsonl --to label-studio --out project")
    tasks = json.loads((tmp_path / "project/tasks.json").read_text())
    tasks[0]["annotations"][0]["result"].append({"type": "relation", "from_id": "r1", "to_id": "deleted"})
    (tmp_path / "export.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(tasks, indent=1).replace("\n", "\r\n").encode())
    assert (
        "1 x skipped: a link refers to a deleted span (tasks 1)"
        in run_cli("convert export.json --to jsonl --out restored.jsonl").err
    )
    assert list(map(get_content, read_jsonl(tmp_path / "restored.jsonl"))) == list(map(get_content, NEWS[:12]))


def test_export_text_key_is_inferred_and_an_invalid_span_names_its_task(run_cli, tmp_path):
    value = {"start": 7, "end": 15, "text": "attacked", "labels": ["Attack"]}
    result = [{"id": "a", "type": "labels", "from_name": "trigger", "to_name": "text", "value": value}]
    task = {"id": 5, "data": {"text": "A title", "body": "Rebels attacked."}, "annotations": [{"result": result}]}
    (tmp_path / "export.json").write_text(json.dumps([task, {"body": "To be labelled."}]))
    run_cli("convert export.json --to jsonl --out restored.jsonl")
    assert [(d.text, len(d.events)) for d in read_jsonl(tmp_path / "restored.jsonl")] == [
        ("Rebels attacked.", 1),
        ("To be labelled.", 0),
    ]
    (tmp_path / "export.json").write_text(json.dumps([task | {"data": {"text": "Cut"}}]))
    assert (
        "export.json, task 5: a span lies outside"
        in run_cli("convert export.json --to jsonl --out restored.jsonl", 1).err
    )


def test_train_accepts_a_brat_corpus(run_cli):
    run_cli("convert news.jsonl --to brat --out brat")
    assert "on 12 texts" in run_cli(f"train brat --out model --encoder {ENCODER} --steps 2").err
    assert set(Extractor.load("model").schema.event_types) == {e.type for d in NEWS[:12] for e in d.events}


def test_train_learns_from_the_pool_and_from_the_corpus_unlabelled_texts(run_cli, tmp_path):
    write_jsonl(
        [*NEWS[:60], *(replace(d, events=(), entities=(), labelled=False) for d in NEWS[60:70])], tmp_path / "a.jsonl"
    )
    (tmp_path / "pool.txt").write_text("\n".join(document.text for document in NEWS))
    command = f"train a.jsonl --out model --encoder {ENCODER} --steps 2"
    assert "10 unlabelled texts are not used" in run_cli(command).err
    weights = (tmp_path / "model/weights.safetensors").read_bytes()
    assert "on 60 texts and 330 unlabelled ones" in run_cli(f"{command} --pool pool.txt").err
    assert (tmp_path / "model/weights.safetensors").read_bytes() != weights
    assert "on 60 texts, and" in run_cli(f"{command} --pool pool.txt --consolidation-minutes 0").err
    assert "missing.txt cannot be read" in run_cli(f"{command} --pool missing.txt", 1).err


def test_predict_evaluate_and_rank(run_cli, model_directory, extractor, tmp_path):
    run_cli(f"predict {model_directory} news.jsonl --out predicted.jsonl")
    predictions = list(read_jsonl(tmp_path / "predicted.jsonl"))
    assert [replace(d, id="") for d in predictions] == extractor.predict([d.text for d in NEWS[:12]])
    assert [d.id for d in predictions] == [d.id for d in NEWS[:12]]
    scores = json.loads(run_cli("evaluate news.jsonl predicted.jsonl --json").out)
    assert scores["trigger"]["f1"] > 70 and "Agent" in scores["argument"]["by_type"]
    assert f"{scores['argument']['f1']:.1f}" in run_cli("evaluate news.jsonl predicted.jsonl").out

    run_cli("convert predicted.jsonl --to label-studio --out project")
    assert not any("annotations" in task for task in json.loads((tmp_path / "project/tasks.json").read_text()))

    (tmp_path / "pool.txt").write_text("\n".join(d.text for d in NEWS[200:]))
    run_cli(f"rank {model_directory} pool.txt --count 5 --out selected.jsonl")
    records = [json.loads(line) for line in (tmp_path / "selected.jsonl").read_text().splitlines()]
    assert [record["rank"] for record in records] == [1, 2, 3, 4, 5]
    assert all(record["text"] == NEWS[199 + int(record["id"])].text and record["importance"] > 0 for record in records)


@pytest.mark.parametrize("command", ["predict", "rank --count 2"])
def test_streaming_command_prints_conversion_warnings(run_cli, model_directory, tmp_path, command):
    run_cli("convert news.jsonl --to label-studio --out project")
    tasks = json.loads((tmp_path / "project/tasks.json").read_text())
    tasks[-1]["annotations"][0]["result"].append({"type": "relation", "from_id": "r1", "to_id": "deleted"})
    (tmp_path / "project/tasks.json").write_text(json.dumps(tasks))
    assert "1 x skipped: a link refers to a deleted" in run_cli(f"{command} {model_directory} project --out out").err


def test_invalid_input_prints_an_error_and_preserves_the_output_file(run_cli, model_directory, tmp_path):
    original_bytes = (tmp_path / "news.jsonl").read_bytes()
    (tmp_path / "bad.jsonl").write_text('{"text": "a"}\n[bold]')
    assert "also the input" in run_cli(f"predict {model_directory} news.jsonl --out news.jsonl", 1).err
    assert "bad.jsonl, line 2" in run_cli(f"predict {model_directory} bad.jsonl --out news.jsonl", 1).err
    assert "not a model directory" in run_cli("predict . bad.jsonl --out news.jsonl", 1).err
    assert "cannot be read" in run_cli("convert missing --to jsonl --out news.jsonl", 1).err
    assert (tmp_path / "news.jsonl").read_bytes() == original_bytes


def test_simulate_runs_in_parallel_with_a_default_test_split(run_cli, tmp_path):
    write_jsonl(NEWS[:20], tmp_path / "news.jsonl")
    encoder = ENCODER.replace("@2", "@1")
    report = run_cli(f"simulate news.jsonl --out sim --seeds 1 --rounds 1 --batch 2 --jobs 2 --encoder {encoder}").out
    assert "| mblp | 1 | 2 |" in report and "| random | 1 | 2 |" in report and "assumptions" in report
    assert "Choose one of" in run_cli("simulate news.jsonl --out sim --strategy best", 1).err
    assert "could be lost" in run_cli("simulate news.jsonl --out .", 1).err
