"""The forms that a bundle's files come in, and what is wrong with some."""

import os
import shutil
import stat
import zipfile
from pathlib import Path

import pytest
from bundles import BUNDLES, LLAMA, QWEN3, STAND_IN, copy_bundle

PACKAGE = BUNDLES / "llama-package"
HEAD = "llama_lm_head.mlmodelc"
SAMPLES = os.environ.get("ANELM_BUNDLE_SAMPLES")
NO_CORE_ML = {"ANELM_COREML_LIBRARY": STAND_IN, "ANELM_SIM_OLD_MACOS": 1}

ENCODINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "both": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
}


def zip_part(part, with_folder=True):
    archive = part.with_name(part.name + ".zip")
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as out:
        for path in part.rglob("*"):
            out.write(path, path.relative_to(part.parent if with_folder else part))
        out.writestr(f"__MACOSX/{part.name}/._model.mil", "the Finder's")
    shutil.rmtree(part)
    return archive


def files_of(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def test_zips_and_packages_are_unpacked_once_and_the_bundle_is_left_alone(stood_in, tmp_path):
    mac = stood_in()
    right = mac.run(LLAMA)["token_ids"]
    zipped, zipped_package = (
        copy_bundle(LLAMA, tmp_path / "a"),
        copy_bundle(PACKAGE, tmp_path / "b"),
    )
    for number, part in enumerate(
        [*zipped.glob("*.mlmodelc"), *zipped_package.glob("*.mlpackage")]
    ):
        zip_part(part, with_folder=number % 2 == 0)
    for bundle in (zipped, PACKAGE, zipped_package):
        before = files_of(bundle)
        assert mac.run(bundle)["token_ids"] == right
        compiles = len(mac.events("compile"))
        mac.daemon.ctl("unload", bundle)
        assert mac.run(bundle)["token_ids"] == right
        assert (len(mac.events("compile")), files_of(bundle)) == (compiles, before)
    assert compiles == 6


@pytest.mark.parametrize("zipped", [False, True])
def test_a_bundle_is_pulled_with_one_form_of_each_part(stood_in, hub, tmp_path, zipped):
    bundle = copy_bundle(LLAMA, tmp_path)
    if zipped:
        for part in list(bundle.glob("*.mlmodelc")):
            zip_part(part)
    spare = {"llama_lm_head.mlpackage/Manifest.json": b"{}", "chat.py": b"print()"}
    hub.repos["test/bundle"] = files_of(bundle) | spare
    mac = stood_in(env=hub.env)
    assert mac.run("test/bundle")["token_ids"] == mac.run(LLAMA)["token_ids"]
    assert not {path for path, _ in hub.downloads} & {*spare, "expected_logits.f32"}
    assert "test/bundle" in [model["name"] for model in mac.daemon.json("models")["models"]]
    mac.daemon.ctl("rm", "test/bundle")
    assert mac.daemon.error("models", "test/bundle")["reason"] == "MODEL_NOT_FOUND"


def test_without_core_ml_a_bundle_is_refused_before_anything_is_downloaded(new_daemon, hub):
    hub.repos["test/bundle"] = files_of(LLAMA)
    daemon = new_daemon("--backend", "auto", env=hub.env | NO_CORE_ML)
    for command in (("pull", "test/bundle"), ("run", "test/bundle", "Hi"), ("run", LLAMA, "Hi")):
        error = daemon.error(*command)
        assert error["reason"] == "MODEL_UNSUPPORTED"
        assert "ANEMLL bundle" in error["message"] and "macOS 15" in error["message"]
    assert hub.downloads == []


def test_a_layout_that_is_refused_costs_only_its_meta_file(stood_in, hub, tmp_path):
    gemma = copy_bundle(QWEN3, tmp_path, ("architecture: qwen3", "architecture: gemma3_text"))
    hub.repos["test/bundle"] = files_of(gemma)
    assert "gemma3_text" in stood_in(env=hub.env).daemon.error("pull", "test/bundle")["message"]
    assert hub.downloads == [("meta.yaml", 0)]


def test_meta_files_are_read_as_editors_save_them(stood_in, tmp_path):
    mac = stood_in()
    right = mac.run(LLAMA)["token_ids"]
    # Up to 0.2.0 it names no file and no architecture.
    oldest = (
        b"model_info:\n  version: 0.1.1\n  description: |\n    Context length: 128\n"
        b"  parameters:\n    context_length: 128\n    batch_size: 8\n    lut_ffn: none\n"
        b"    num_chunks: 2\n    model_prefix: llama\n# a comment"
    )
    bundle = copy_bundle(LLAMA, tmp_path)
    for text in (oldest, (LLAMA / "meta.yaml").read_bytes()):
        (bundle / "meta.yaml").write_bytes(ENCODINGS["both"](text))
        assert mac.run(bundle)["token_ids"] == right


def chunks(stem, count):
    return [f"{stem}_chunk_{number:02}of{count:02}" for number in range(1, count + 1)]


# The architecture, the context, how many defects show, and the parts.
PUBLISHED = {
    "0.2.0-deepseek-r1-8b": (
        *("llama", 1024, 1),
        ["DeepSeek_embeddings", *chunks("DeepSeek_FFN_PF_lut6", 8), "DeepSeek_lm_head_lut6"],
    ),
    "0.3.4-qwen3-0.6b-lut888": (
        *("qwen3", 512, 0),
        ["qwen_embeddings", *chunks("qwen_FFN_PF_lut8", 1), "qwen_lm_head_lut8"],
    ),
    "0.3.5-monolithic.reconstructed": ("qwen2", 2048, 0, ["qwen25_monolithic_full_lut6"]),
    "0.3.5-chunked-rotate-argmax.reconstructed": "gemma3_text",
}


@pytest.mark.skipif(not SAMPLES, reason="ANELM_BUNDLE_SAMPLES is not set")
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_published_meta_file_is_read_or_refused_by_name(daemon, tmp_path, encoding):
    samples = sorted(Path(SAMPLES).glob("meta/*.yaml"))
    assert {sample.stem for sample in samples} == set(PUBLISHED)
    for sample in samples:
        folder = tmp_path / sample.stem
        folder.mkdir()
        (folder / "meta.yaml").write_bytes(ENCODINGS[encoding](sample.read_bytes()))
        shutil.copy(LLAMA / "tokenizer.json", folder)
        if isinstance(expected := PUBLISHED[sample.stem], str):
            error = daemon.error("models", folder)
            assert error["reason"] == "MODEL_UNSUPPORTED" and expected in error["message"]
            continue
        *facts, parts = expected
        for part in parts:
            assert f"{part}.mlmodelc" in daemon.error("models", folder)["message"]
            shutil.copytree(LLAMA / HEAD, folder / f"{part}.mlmodelc")
        model = daemon.json("models", folder)
        assert [model["architecture"], model["context_tokens"], len(model["warnings"])] == facts


@pytest.mark.parametrize(
    ("old", "new", "reason", "words"),
    [
        ("architecture: llama", "architecture: hunyuan", "MODEL_UNSUPPORTED", "hunyuan"),
        ("batch_size: 8", "batch_size: 8\n    state_pad: 1", "MODEL_UNSUPPORTED", "state_pad"),
        ("batch_size: 8", "batch_size: 8\n    split_rotate: true", "MODEL_UNSUPPORTED", "rotat"),
        ("batch_size: 8", "batch_size: 8\n    state_length: 129", "MODEL_UNSUPPORTED", "state_len"),
        ("batch_size: 8", "batch_size: many", "MODEL_CORRUPT", "batch_size"),
        ("context_length: 128", "context_length: 0", "MODEL_CORRUPT", "context_length"),
        ("batch_size: 8", "batch_size: [8", "MODEL_CORRUPT", "not valid YAML"),
        ("num_chunks: 2", "num_chunks: 3", "MODEL_CORRUPT", "chunk_01of03"),
        ("lm_head: llama", "lm_head: ../llama", "MODEL_CORRUPT", "inside the bundle"),
        ("model_prefix: llama", "model_prefix: /etc/llama", "MODEL_CORRUPT", "inside the bundle"),
    ],
)
def test_a_meta_file_that_cannot_be_followed_is_refused_by_name(
    daemon, tmp_path, old, new, reason, words
):
    error = daemon.error("models", copy_bundle(LLAMA, tmp_path, (old, new)))
    assert error["reason"] == reason and words in error["message"]


def test_parts_that_belie_the_meta_file_are_refused_by_name(stood_in, tmp_path):
    mac = stood_in()
    head = "lm_head: llama_lm_head"
    cases = [
        (LLAMA, "context_length: 128", "context_length: 256", "its models hold 128"),
        (LLAMA, "batch_size: 8", "batch_size: 8\n    vocab_size: 999", "head has only 292"),
        (LLAMA, head, "lm_head: llama_embeddings", "are not logits1"),
        (LLAMA, head, "lm_head: llama_FFN_PF_chunk_01of02", "it has a state"),
        (LLAMA, "embeddings: llama_embeddings", "embeddings: llama_lm_head", "'hidden_states'"),
        (BUNDLES / "llama-argmax", "argmax_in_model: true", "", "argmax_in_model"),
    ]
    for number, (source, old, new, words) in enumerate(cases):
        assert (
            words in mac.error(copy_bundle(source, tmp_path / str(number), (old, new)))["message"]
        )


def test_zip_entries_and_links_never_leave_the_bundle(stood_in, tmp_path):
    mac = stood_in()
    link = zipfile.ZipInfo(f"{HEAD}/link")
    link.create_system, link.external_attr = 3, (stat.S_IFLNK | 0o777) << 16
    for number, entry in enumerate((f"{HEAD}/../../escaped", f"{tmp_path}/escaped", link)):
        bundle = copy_bundle(LLAMA, tmp_path / str(number))
        with zipfile.ZipFile(zip_part(bundle / HEAD), "a") as archive:
            archive.writestr(entry, str(tmp_path))
        assert "leads out of the bundle" in mac.error(bundle)["message"]
    assert not [*tmp_path.rglob("escaped"), *mac.daemon.folder.rglob("escaped")]

    bundle = copy_bundle(LLAMA, tmp_path / "linked")
    shutil.rmtree(bundle / HEAD)
    (bundle / HEAD).symlink_to(LLAMA / HEAD)
    assert "must lie inside it" in mac.error(bundle)["message"]


def test_what_a_failed_download_leaves_is_named(stood_in, tmp_path):
    mac = stood_in()
    cut, pointer, bare = (copy_bundle(LLAMA, tmp_path / name) for name in "abc")
    archive = zip_part(cut / HEAD)
    archive.write_bytes(archive.read_bytes()[:-100])
    assert "is cut" in mac.error(cut)["message"]
    (pointer / HEAD / "weights" / "weight.bin").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
    )
    assert "LFS" in mac.error(pointer)["message"]
    (bare / "meta.yaml").unlink()
    assert "no meta.yaml" in mac.error(bare)["message"]
