"""A published text-to-speech model, and phrases for it. Downloads 63 MB."""

import json
from pathlib import Path

import numpy as np

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 22050
PHRASES = ["həlˈoʊ wˈɜːld.", "ðə fˈɛɹi lˈiːvz æt nˈuːn.", "ɡˈʊd mˈɔːɹnɪŋ, ˈɛvɹɪwˌʌn!"]  # noqa: RUF001


def voice_and_samples():
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())
    codes = config["phoneme_id_map"]
    samples = []
    for phrase in PHRASES:
        ids = [code for sound in f"^{phrase}" for code in codes[sound] + codes["_"]] + codes["$"]
        scales = np.float32([0.667, 1, 0.8])
        samples.append({"input": [ids], "input_lengths": [len(ids)], "scales": scales})
    return Path(hf_hub_download(REPOSITORY, VOICE)), samples
