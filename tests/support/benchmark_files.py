"""Small files in the benchmarks' formats."""

import io
import json
import tarfile


def placed(row, column, size, color, shape):
    position, looks = {"row": str(row), "column": str(column)}, {"shape": shape, "color": color, "size": str(size)}
    return {"vector": "01000101000", "position": position, "object": looks}


OBJECTS = [placed(2, 3, 1, "red", "circle"), placed(0, 5, 4, "red", "circle"), placed(2, 1, 2, "blue", "square")]


def gscan_entry(command="push,a,red,small,circle,while spinning", objects=OBJECTS, target=0):
    situation = {
        "grid_size": 6,
        "agent_position": {"row": "4", "column": "0"},
        "agent_direction": 0,
        "target_object": objects[target],
        "distance_to_target": "5",
        "direction_to_target": "ne",
        "placed_objects": {str(place): each for place, each in enumerate(objects)},
        "carrying_object": None,
    }
    return {"command": command, "situation": situation, "target_commands": "turn left,walk,push"}


def gscan_text(**changed):
    examples = {
        "train": [gscan_entry(), gscan_entry("walk,to,a,square", target=2)],
        "test": [gscan_entry("pull,a,square")],
        "visual": [gscan_entry("walk,to,a,blue,square")],
        "adverb_1": [gscan_entry("pull,a,square,cautiously")] * 2,
        "target_lengths": [],
    }
    return json.dumps({"percentage_train": 0.9, "examples": examples | changed, "nouns": {"a": "a"}}, indent=4)


def rule(name, *children):
    return {"ruleId": {"type": "GRAMMAR_RULE", "stringValue": name}} | ({"subTree": children} if children else {})


CFQ_ENTRIES = [
    {
        "questionPatternModEntities": "Did M1 's female actor edit M0",
        "sparqlPatternModEntities": "SELECT count(*) WHERE {\n?x0 ns:film.actor.film/ns:film.character M1 .\n"
        "?x0 ns:film.editor.film M0 .\n?x0 ns:people.person.gender ns:m.02zsn\n}",
        "ruleTree": rule("S=YNQ", rule("NP=NP_S", rule("N=actor")), rule("V=edit")),
    },
    {
        "questionPatternModEntities": "Who edited M0",
        "sparqlPatternModEntities": "SELECT DISTINCT ?x0 WHERE {\n?x0 a ns:people.person .\n"
        "?x0 ns:film.editor.film M0\n}",
        "ruleTree": rule("S=WHQ", rule("V=edit")),
    },
    {
        "questionPatternModEntities": "Did M1 edit M0",
        "sparqlPatternModEntities": "SELECT count(*) WHERE {\nM1 ns:film.editor.film M0\n}",
        "ruleTree": rule("S=YNQ", rule("V=edit")),
    },
]
CFQ_FILES = {
    "splits/mcd1.json": {"trainIdxs": [1, 0], "devIdxs": [1], "testIdxs": [2]},
    "dataset.json": CFQ_ENTRIES,
    "splits/random_split.json": {"trainIdxs": [2], "devIdxs": [1], "testIdxs": [0]},
}


def tar_of(folder, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, value in files.items():
            content, member = json.dumps(value).encode(), tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


SENTENCE = "Emma ate the ring beside a bed ."
COGS = (
    "* ring ( x _ 3 ) ; eat . agent ( x _ 1 , Emma ) AND eat . theme ( x _ 1 , x _ 3 ) AND "
    "ring . nmod . beside ( x _ 3 , x _ 6 ) AND bed ( x _ 6 )"
)
RECOGS = (
    "Emma ( 0 ) ; * ring ( 3 ) ; bed ( 6 ) ; "
    "eat ( 1 ) AND agent ( 1 , 0 ) AND theme ( 1 , 3 ) AND nmod . beside ( 3 , 6 )"
)
