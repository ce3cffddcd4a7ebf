import pytest

from opskit.errors import InvalidInput
from opskit.model.base import Metadata, Resource
from opskit.model.hami import Card, CardShare, Sharer, cards, shares

HAMI, VOLCANO = Sharer.HAMI, Sharer.VOLCANO


def annotated(key, text):
    return Resource(Metadata("n", annotations={key: text}))


@pytest.mark.parametrize(
    ("sharer", "text", "mode"),
    [
        (HAMI, "a,10,15360,100,T4,0,true:b,10,15360,100,T4,1,false:", ""),
        (HAMI, "a,10,15360,100,T4,0,true,0,mig:b,10,15360,100,T4,1,false,1,mig:", "mig"),
        (
            HAMI,
            '[{"id":"a","count":10,"devmem":15360,"devcore":100,"type":"T4","health":true},'
            '{"id":"b","index":1,"count":10,"devmem":15360,"devcore":100,"type":"T4"}]',
            "",
        ),
        (VOLCANO, "a,10,15360,T4,true:b,10,15360,T4,false:", ""),
        (VOLCANO, "a,10,15360,T4,true,hami-core:b,10,15360,T4,false,hami-core", "hami-core"),
    ],
)
def test_every_layout_of_the_register(sharer, text, mode):
    assert cards(annotated(sharer.register, text)) == (
        Card("a", 10, 15360, 100, "T4", True, mode),
        Card("b", 10, 15360, 100, "T4", False, mode),
    )


def test_a_node_that_shares_nothing_has_no_cards():
    assert cards(annotated("other", "x")) == cards(annotated(HAMI.register, "")) == ()


@pytest.mark.parametrize(
    "text", ["a,10", "a,ten,1,100,T4,0,true:", "a,10,1,100,T4,0,tr", '[{"id":"a"', '[{"id":1}]']
)
def test_a_garbled_register_is_refused(text):
    with pytest.raises(InvalidInput, match="node-nvidia-register of n"):
        cards(annotated(HAMI.register, text))


def test_the_shares_of_each_container():
    pod = annotated(HAMI.allocated, ";a,NVIDIA,1000,10:b,NVIDIA,1000,10:;a,NVIDIA,5,0:;")
    assert shares(pod, HAMI) == (
        CardShare("a", 1000, 10),
        CardShare("b", 1000, 10),
        CardShare("a", 5, 0),
    )
    assert shares(pod, VOLCANO) == ()
    with pytest.raises(InvalidInput, match="vgpu-devices-allocated"):
        shares(annotated(HAMI.allocated, "a,NVIDIA"), HAMI)
