import base64
from xml.etree import ElementTree

from decocdr_ray.evaluation.pages import label, plot


def test_names_stay_text_in_a_plot():
    names = ["<b>&'x", r"$\broken{$", "书", "a\x00b"]
    with plot() as drawn:
        drawn.axes.barh(list(map(label, names)), range(4))
    svg = ElementTree.fromstring(base64.b64decode(drawn.uri.partition(",")[2]))
    assert {*names[:3], "a b"} <= {text.text for text in svg.findall(".//{*}text")}
