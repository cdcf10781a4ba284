"""Old results that Gemini CLI shortens are put back, for the one person who sent them whole."""

import copy
import random

import pytest

from foldline import Compactor, tenant
from tests.promises.agent import WINDOW, new_talk, rewrites
from tests.support.conversations import prose
from tests.support.provider import StandIn
from tests.transcripts.sessions import collapsed

IMAGE = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}
NO_IMAGE = {"text": "[Binary content omitted from previous turn to conserve memory]"}


def responses(request):
    parts = (part for message in request["contents"] for part in message["parts"])
    return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]


def shortened(request, spared=3):
    request = copy.deepcopy(request)
    for response in responses(request)[:-spared]:
        response.update({key: collapsed(text) for key, text in response.items()})
    return request


def reading(talk, *texts):
    for text in texts:
        talk.reply("", [("read", {"path": f"{len(talk.messages)}.py"}, text)])
    return talk


@pytest.fixture
def talk():
    return reading(new_talk("gemini"), *(prose(700, n) for n in range(5)))


@pytest.mark.parametrize("seed", range(3))
def test_a_shortening_costs_neither_the_boundary_nor_the_cache(seed):
    provider, talk, chance = (
        StandIn("gemini", window=WINDOW),
        new_talk("gemini"),
        random.Random(seed),
    )
    options = {"window": WINDOW, "background": False, "store": ":memory:", "tenant": "a"}
    with Compactor(provider, **options) as compactor:
        request = talk.request
        for turn in range(30):
            text = prose(700, turn).replace(" ", chance.choice([" ", " é", " 語", "\n🙂"]), 400)
            talk.messages[:] = shortened(request)["contents"]
            request = reading(talk, text).request
            compactor.complete(request)
        [conversation] = compactor.store.conversations()
    assert not any("collapsed" in call.text for call in provider.log)
    assert rewrites(provider) == conversation.compactions >= 2


def test_media_are_put_back_and_dropped_thoughts_do_not_hinder_that(talk):
    talk.messages[0]["parts"].append(IMAGE)
    talk.messages[1]["parts"].insert(0, {"text": "Hm.", "thought": True})
    talk.messages[2]["parts"][0]["functionResponse"]["parts"] = [IMAGE]
    later = shortened(talk.request)
    first, reply, result = later["contents"][:3]
    first["parts"][-1] = NO_IMAGE
    del reply["parts"][0], result["parts"][0]["functionResponse"]["parts"]
    compactor = Compactor(tenant="a")
    compactor.prepare(talk.request)
    assert compactor.prepare(later)["contents"] == [talk.messages[0], reply, *talk.messages[2:]]


def test_nothing_is_put_back_for_another_person_or_for_one_who_is_not_named(talk):
    compactor, later = Compactor(), shortened(talk.request)
    with tenant("a"):
        compactor.prepare(talk.request)
    with tenant("b"):
        assert compactor.prepare(later) == later
    compactor.prepare(talk.request)
    assert compactor.prepare(later) == later


@pytest.mark.parametrize("change", ["another start", "another ending", "another call"])
def test_any_other_edit_stands(talk, change):
    compactor, later = Compactor(tenant="a"), shortened(talk.request, spared=4)
    [(key, text)] = (response := responses(later)[0]).items()
    if change == "another call":
        later["contents"][1]["parts"][-1]["functionCall"]["args"] = {"path": "other.py"}
    else:
        response[key] = f"X{text}" if change == "another start" else text[:2_000] + " [cut]"
    compactor.prepare(talk.request)
    assert compactor.prepare(later) == later
