"""Each format as its tools and its users leave it."""

import pytest
from data.folders import CAT, YOLO_CAT, boxes, coco, kinds, make, read, scene, splits, voc

from boxwood.data.reading import read_dataset
from boxwood.errors import BoxwoodError
from boxwood.images import SIGNATURE

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.jpg,cat,20,10,60,50",
        "\ufeff" + (HEADER + "a.jpg,cat,20,10,60,50\n").replace("\n", "\r\n"),
        "My labels, 2024\n\n,,,\n" + HEADER + "\n,,,,,\na.jpg, cat, 20, 10, 60, 50\n" + HEADER,
        "Image Name;Label;X Min;Y Min;X Max;Y Max\na.jpg;cat;20,0;10,0;60,0;50,0",
        "path\tname\tleft\ttop\tright\tbottom\nC:\\old\\A.PNG\tcat\t20\t10\t60\t50",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,20,10,60,50",
        "image_id,label,x,y,width,height\na,cat,20,10,40,40",
        "image_id,width,height,label,x,y,w,h\na,200,100,cat,20,10,40,40",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "cat,20,10,40,40,a.jpg,200,100",
        "image,class,x_center,y_center,width,height\na.jpg,cat,0.2,0.3,0.2,0.4",
        "image_id,file_name,category_id,category,x1,y1,x2,y2\n7,a.jpg,3,cat,20,10,60,50",
        "name,class,x1,y1,x2,y2\na.jpg,cat,20,10,60,50",
        "/old/a.jpg,20,10,60,50,cat",
    ],
)
def test_csv(tmp_path, text):
    dataset = read(tmp_path, {"a.jpg": None, "labels.csv": text})
    assert (dataset.format, boxes(dataset), kinds(dataset)) == ("csv", {"a.jpg": [CAT]}, {})


@pytest.mark.parametrize(
    ("cell", "expected"), [("[150, 60, 40, 30]", (150, 60, 190, 90)), ("150 60 190 90", (150, 60, 190, 90))]
)
def test_a_box_in_one_cell_is_read_in_the_order_that_fits(tmp_path, cell, expected):
    dataset = read(tmp_path, {"a.jpg": None, "a.csv": f'image_id,bbox\na,"{cell}"'})
    assert boxes(dataset) == {"a.jpg": [("object", *expected)]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + 'a.jpg,cat,20,10,"1,060",50', "line 2 may be thousands"),
        (HEADER.replace(",", ";") + "a.jpg;cat;20;10;1.060;50", "line 2 may be thousands"),
        (HEADER + 'a.jpg,cat,20.5,10,"1,060",50', "line 2 may be thousands"),
        (HEADER.replace(",", ";") + "a.jpg;cat;20,5;10;1.060;50", "line 2 may be thousands"),
        ((HEADER + "a.jpg,cat,20,10,60,50").encode("utf-16"), "save the file as UTF-8"),
        (HEADER + "a.jpg,cat,20,5,10,5,60,5,50,5", "a.csv:2: the row has more cells"),
        ('image,bbox\na,"[20, 10, 60, 50]"', "corners or a position and a size"),
        ("a,b,c\n1,2,3", "no header names a picture and its box"),
    ],
)
def test_a_csv_that_cannot_be_trusted_names_the_cause(tmp_path, text, cause):
    with pytest.raises(BoxwoodError, match=cause):
        read(tmp_path, {"a.jpg": None, "a.csv": text})


@pytest.mark.parametrize(
    "labels",
    [
        {"a.csv": "split,filename,class,x1,y1,x2,y2\ntrain,a.jpg,cat,20,10,60,50\ntest,a.jpg,,,,,"},
        {
            "a.xml": '<annotations><image name="a.jpg" subset="Test"/><image name="a.jpg" subset="Train">'
            '<box label="cat" xtl="20" ytl="10" xbr="60" ybr="50"/></image></annotations>'
        },
    ],
)
def test_a_rows_split_tells_same_named_pictures_apart(tmp_path, labels):
    dataset = read(tmp_path, {"images/Train/a.bmp": None, "images/Test/a.bmp": None, **labels})
    assert boxes(dataset) == {"images/Train/a.bmp": [CAT], "images/Test/a.bmp": []}


def test_open_images(tmp_path):
    table = (
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n"
        "a,xclick,/m/01,1,0.1,0.3,0.1,0.5,1"
    )
    files = {"test-annotations-bbox.csv": table, "class-descriptions.csv": "/m/01,cat\n/m/02,dog"}
    dataset = read(tmp_path, {"a.jpg": None, **files})
    assert (dataset.format, boxes(dataset), splits(dataset)) == (
        "openimages",
        {"a.jpg": [CAT]},
        {"test": ["a"]},
    )
    assert dataset.samples[0].truth.crowd.all() and kinds(dataset) == {}


@pytest.mark.parametrize(
    "row",
    [
        YOLO_CAT,
        "\ufeff\r\n0.0\t0.2\t0.3\t0.2\t0.4 \r\n\r\n",
        "0 0,2 0,3 0,2 0,4",
        "0,0.2,0.3,0.2,0.4  # a comment",
        "0;0,2;0,3;0,2;0,4",
        "0 0.2 0.3 0.2 0.4 0.97",
        "0 0.1 0.3 0.2 0.1 0.3 0.3 0.2 0.5",
        "0 0.2 0.3 0.2 0.4 0.15 0.2 2 0.25 0.2 2",
    ],
)
def test_yolo_rows(tmp_path, row):
    dataset = read(tmp_path, {"a.jpg": None, "a.txt": row, "classes.txt": "cat\n", "README.txt": "Hello"})
    assert (dataset.format, boxes(dataset), kinds(dataset)) == ("yolo", {"a.jpg": [CAT]}, {})


@pytest.mark.parametrize(
    "rows", ["0 20 15 40 30\n0 180 85 40 30", "0 0 0 40 30\n0 160 70 40 30", "0 0 0 40 30\n0 160 70 200 100"]
)
def test_yolo_rows_in_pixels(tmp_path, rows):
    dataset = read(tmp_path, {"a.jpg": None, "a.txt": rows, "obj.names": "cat"})
    assert boxes(dataset) == {"a.jpg": [("cat", 0, 0, 40, 30), ("cat", 160, 70, 200, 100)]}
    assert kinds(dataset) == {"IN_PIXELS": 1}


def test_yolo_rows_in_pixels_that_fit_two_ways_are_refused(tmp_path):
    with pytest.raises(BoxwoodError, match=r"a\.txt: its boxes are in pixels"):
        read(tmp_path, {"a.jpg": None, "a.txt": "0 40 30 20 20"})


def test_yolo_settings_with_dead_paths(tmp_path):
    yaml = (
        "path: /gone\ntrain: C:\\d\\images\\one\nval: [../images/two]\ntest: lists/last.txt\n"
        "names: {0: no, 2: 007}"
    )
    files = {"data.yaml": yaml, "lists/last.txt": "./images/three/c.jpg"}
    for folder, name, label in (("one", "a", 0), ("two", "b", 2), ("three", "c", 5)):
        files |= {f"images/{folder}/{name}.jpg": None, f"labels/{folder}/{name}.txt": f"{label} .5 .5 .2 .2"}
    for path in (make(tmp_path, files), tmp_path / "data.yaml"):
        dataset = read_dataset(path)
        assert splits(dataset) == {"train": ["a"], "val": ["b"], "test": ["c"]}
        assert (dataset.classes, kinds(dataset)) == (("no", "007", "5"), {"NO_NAME": 1})


def test_yolo_settings_kept_apart_from_their_data(tmp_path):
    yaml = "path: ../sets/pets\ntrain: images/train\nnames: [cat]"
    make(
        tmp_path,
        {
            "code/pets.yaml": yaml,
            "sets/pets/images/train/a.jpg": None,
            "sets/pets/labels/train/a.txt": YOLO_CAT,
        },
    )
    assert splits(read_dataset(tmp_path / "code/pets.yaml")) == {"train": ["a"]}


def test_each_yolo_folder_uses_its_own_class_list(tmp_path):
    files = {
        "train/classes.txt": "cat\ndog",
        "val/classes.txt": "dog\ncat",
        "train/a.jpg": None,
        "val/a.jpg": None,
    }
    dataset = read(tmp_path, {**files, "train/a.txt": YOLO_CAT, "val/a.txt": "1" + YOLO_CAT[1:]})
    assert boxes(dataset) == {"train/a.jpg": [CAT], "val/a.jpg": [CAT]}


def test_coco_ids_differ_between_splits(tmp_path):
    train = coco({"a.jpg": [CAT]}, {"pets": 0, "cat": 1, "dog": 7})
    for category in train["categories"][1:]:
        category["supercategory"] = "pets"
    train["annotations"][0] |= {"image_id": "0", "category_id": "1"}
    test = coco({"a.jpg": [CAT]}, {"dog": "d", "cat": "c"})
    dataset = read(
        tmp_path, {"train/_a.json": train, "train/a.jpg": None, "test/_a.json": test, "test/a.jpg": None}
    )
    assert boxes(dataset) == {"train/a.jpg": [CAT], "test/a.jpg": [CAT]} and set(dataset.classes) == {
        "cat",
        "dog",
    }
    assert dataset.category_ids == {"cat": "c", "dog": "d"}
    assert dataset.split_category_ids["train"] == {"cat": 1, "dog": 7}


def test_coco_masks_flags_and_other_tasks(tmp_path):
    content = coco({"a.jpg": [CAT], "b.jpg": []})
    content["annotations"][0] |= {
        "bbox": [],
        "segmentation": [[20, 10, 60, 30, 40, 50]],
        "area": 600,
        "iscrowd": 1,
    }
    files = {
        "annotations/instances_val2017.json": content,
        "annotations/person_keypoints_val2017.json": coco({"a.jpg": []}),
    }
    make(tmp_path, {**files, "val2017/a.jpg": None, "val2017/b.jpg": None})
    assert boxes(read_dataset(tmp_path)) == {"val2017/a.jpg": [CAT], "val2017/b.jpg": []}
    first = read_dataset(tmp_path / "annotations/instances_val2017.json").samples[0]
    assert (first.id, first.truth.areas.tolist(), first.truth.crowd.tolist()) == (0, [600], [True])


def test_coco_without_pictures_keeps_same_named_ones_apart(tmp_path):
    files = {"train.json": coco({"1.jpg": [CAT]}), "val.json": coco({"1.jpg": []})}
    dataset = read(tmp_path, files, need_images=False)
    assert [len(split[0].truth) for split in dataset.splits.values()] == [1, 0]


def test_voc_parts_and_class_lists_are_not_objects_or_splits(tmp_path):
    part = (
        ""
        "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>"
    )
    xml = voc(CAT).replace("<object>", f"<object>{part}<difficult>1</difficult>")
    lists = {"Main/test.txt": "a\n", "Main/cat_train.txt": "a -1\n", "Layout/train.txt": "a\n"}
    make(tmp_path, {"Annotations/a.xml": xml, "JPEGImages/a.jpg": None, "SegmentationClass/a.png": None})
    make(tmp_path / "ImageSets", lists)
    for path in (tmp_path, tmp_path / "Annotations"):
        dataset = read_dataset(path)
        assert splits(dataset) == {"test": ["a"]} and dataset.samples[0].path.suffix == ".jpg"
        assert dataset.samples[0].truth.difficult.tolist() == [True]


def test_labelme_shapes(tmp_path):
    shapes = [
        {"label": "cat", "shape_type": "rectangle", "points": [[60, 50], [20, 10]]},
        {"label": "ball", "shape_type": "circle", "points": [[50, 50], [53, 54]]},
        {"label": "dog", "group_id": 1, "points": [[0, 0], [9, 0], [5, 5]]},
        {"label": "dog", "group_id": 1, "points": [[30, 0], [39, 0], [35, 8]]},
        {"label": "nose", "shape_type": "point", "points": [[1, 1]]},
    ]
    dataset = read(tmp_path, {"a.jpg": None, "a.json": {"shapes": shapes, "imagePath": "..\\old.jpg"}})
    assert boxes(dataset) == {"a.jpg": [CAT, ("ball", 45, 45, 55, 55), ("dog", 0, 0, 39, 8)]}
    assert kinds(dataset) == {"NO_BOX": 1}


def test_cvat_shapes_and_tracks(tmp_path):
    xml = """<annotations><image name="a.jpg" subset="Test" width="200" height="100">
        <box label="cat" xtl="30" ytl="40" xbr="70" ybr="60" rotation="90"/>
        <ellipse label="cat" cx="50" cy="50" rx="30" ry="10" rotation="90"/>
        <polygon label="cat" points="20,10;60,30;40,50"/>
        <mask label="cat" rle="0, 4" left="5" top="6" width="2" height="2"/>
        <polyline label="cat" points="1,1;2,2"/></image>
        <track label="cat"><box frame="3" outside="0" xtl="20" ytl="10" xbr="60" ybr="50"/>
        <box frame="4" outside="1" xtl="20" ytl="10" xbr="60" ybr="50"/></track></annotations>"""
    dataset = read(tmp_path, {"a.jpg": None, "frame_000003.PNG": None, "annotations.xml": xml})
    turned = [("cat", 40, 30, 60, 70), ("cat", 40, 20, 60, 80)]
    assert boxes(dataset) == {"a.jpg": [*turned, CAT, ("cat", 5, 6, 7, 8)], "frame_000003.PNG": [CAT]}
    assert splits(dataset) == {"test": ["a"]} and dataset.problems[0].line == 6


def test_label_studio(tmp_path):
    size = {"original_width": 200, "original_height": 100}
    cat = {"x": 10, "y": 10, "width": 20, "height": 40, "rectanglelabels": ["cat"]}
    turned = {**cat, "x": 50, "height": 20, "rotation": 90}
    results = [{"value": cat, **size}, {"value": turned, **size}, {"value": {"choices": ["sharp"]}}]
    tasks = [
        {"annotations": [{"result": results}], "data": {"image": "/data/upload/3/0a1b2c3d-a.jpg"}},
        {"annotations": [{"result": []}], "data": {"image": "/data/local-files/?d=set/b%20b.jpg"}},
        {"annotations": [{"result": [], "was_cancelled": True}], "data": {"image": "c.jpg"}},
    ]
    dataset = read(tmp_path, {"a.jpg": None, "b b.jpg": None, "c.jpg": None, "export.json": tasks})
    assert boxes(dataset) == {"a.jpg": [CAT, ("cat", 80, 10, 100, 50)], "b b.jpg": []}
    assert kinds(dataset) == {"UNLABELLED": 1}
    minimal = [{"image": "https://example.com/a.jpg?key=1", "id": 1, "label": [{**cat, **size}]}]
    assert boxes(read(tmp_path, {"export.json": minimal})) == {"a.jpg": [CAT]}


@pytest.mark.parametrize(
    ("picture", "files"),
    [
        ("a.jpg", {"excel.txt": (HEADER + "a.jpg,cat,20,10,60,50").replace(",", "\t")}),
        ("a.jpg", {"l.csv": "image,file_type,cell_type,x0,y0,x1,y1\na.jpg,jpg,cat,20,10,60,50"}),
        ("a.jpg", {"l.csv": "a.jpg;;;;;\na.jpg;20;10;60;50;cat"}),
        ("y/a.jpg", {"x/a.jpg": None, "l.csv": "folder," + HEADER + "y,a.jpg,cat,20,10,60,50"}),
        ("000012.jpg", {"l.csv": HEADER + "12,cat,20,10,60,50"}),
        ("my cat.jpg", {"labels/0a1b2c3d-my_cat.txt": YOLO_CAT, "classes.txt": "cat"}),
        ("a.jpg", {"result.json": coco({"images/1/0a1b2c3d-a.jpg": [CAT]})}),
        ("a.jpg", {"a.txt": YOLO_CAT, "data.yaml": "# old Mac\rnames:\r  0: cat\r"}),
    ],
)
def test_what_spreadsheets_editors_and_uploads_do_to_names(tmp_path, picture, files):
    assert boxes(read(tmp_path, {picture: None, **files})) == {picture: [CAT]}


def test_a_class_column_of_no_usual_name_is_reported(tmp_path):
    dataset = read(tmp_path, {"a.jpg": None, "l.csv": "file,defect,x1,y1,x2,y2\na.jpg,dent,20,10,60,50"})
    assert kinds(dataset) == {"NO_CLASS": 1} and "defect" in dataset.problems[0].detail


def test_yolo_classes_that_seem_numbered_from_one_are_not_misnamed(tmp_path):
    files = {"a.jpg": None, "a.txt": f"1{YOLO_CAT[1:]}2{YOLO_CAT[1:]}", "classes.txt": "cat\ndog"}
    with pytest.raises(BoxwoodError, match="numbered from 1"):
        read(tmp_path, files)
    assert read(tmp_path, {"classes.txt": "spare\ncat\ndog"}).samples[0].truth.names.tolist() == [
        "cat",
        "dog",
    ]


def test_a_lone_name_column_is_the_picture(tmp_path):
    dataset = read(tmp_path, {"a.jpg": None, "l.csv": "name,xmin,ymin,xmax,ymax\na.jpg,20,10,60,50"})
    assert boxes(dataset) == {"a.jpg": [("object", *CAT[1:])]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "a.jpg,cat,20,10,60,50\n,dog,1,1,9,9", "l.csv:3: the row names no picture"),
        ("image,x,y,w,h\na.jpg,0.2,0.3,0.2,0.4", "a corner or the centre"),
        (
            "image,x,y,w,h" + "".join(f"\na.jpg,{160 + n},50,40,40" for n in range(20)),
            "a corner or the centre",
        ),
    ],
)
def test_an_ambiguous_table_is_not_guessed_at(tmp_path, text, cause):
    with pytest.raises(BoxwoodError, match=cause):
        read(tmp_path, {"a.jpg": None, "l.csv": text})


def test_labelme_shape_types_in_any_case_and_reserved_labels(tmp_path):
    shapes = [
        {"label": "cat", "points": [[40, 30], [40, 50]], "shape_type": "Circle"},
        {"label": "cat", "points": [[1, 1], [9, 9]], "shape_type": "LINE"},
        {"label": "__ignore__", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"},
    ]
    dataset = read(tmp_path, {"a.jpg": None, "a.json": {"shapes": shapes}})
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": [CAT]}, {"NO_BOX": 2})


@pytest.mark.parametrize(
    ("local", "meant"),
    [("other.jpg", "camera/a.jpg"), ("day/a.jpg", "camera/a.jpg"), ("camera/a.jpg", "set/camera/a.jpg")],
)
def test_a_live_absolute_path(tmp_path, local, meant):
    make(tmp_path, {"camera/a.jpg": None})
    labels = coco({str(tmp_path / "camera/a.jpg"): [CAT]})
    assert [s.path for s in read(tmp_path / "set", {local: None, "l.json": labels}).samples] == [
        tmp_path / meant
    ]


def _voc_file(x1, y1, x2, y2):
    corners = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
    return f"<annotation><object><name>cat</name><bndbox>{corners}</bndbox></object></annotation>"


def _labelme_file(x1, y1, x2, y2):
    return {"shapes": [{"label": "cat", "shape_type": "rectangle", "points": [[x1, y1], [x2, y2]]}]}


FRACTIONS = {"a": (0.1, 0.1, 0.3, 0.5), "b": (0, 0, 1, 1), "c": (1, 0.5, 0.5, 1)}
CVAT_BOX = '<image name="{}.jpg"><box label="cat" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/></image>'
CVAT_BOXES = "".join(CVAT_BOX.format(name, *box) for name, box in FRACTIONS.items())


@pytest.mark.parametrize(
    "labels",
    [
        {f"{name}.xml": _voc_file(*box) for name, box in FRACTIONS.items()},
        {f"{name}.json": _labelme_file(*box) for name, box in FRACTIONS.items()},
        {"l.xml": f"<annotations>{CVAT_BOXES}</annotations>"},
    ],
    ids=["voc", "labelme", "cvat"],
)
def test_fractions_where_a_format_has_pixels(tmp_path, labels):
    assert boxes(read(tmp_path, labels | {f"{name}.jpg": None for name in FRACTIONS})) == {
        "a.jpg": [CAT],
        "b.jpg": [("cat", 0, 0, 200, 100)],
        "c.jpg": [("cat", 100, 50, 200, 100)],
    }


def test_a_corner_pixel_among_boxes_in_pixels_is_no_fraction(tmp_path):
    files = {
        "a.jpg": None,
        "a.xml": _voc_file(21.5, 11, 60, 50),
        "b.jpg": None,
        "b.xml": _voc_file(1, 1, 1, 1),
    }
    assert boxes(read(tmp_path, files))["b.jpg"] == [("cat", 0, 0, 1, 1)]


@pytest.mark.parametrize("cell", ["1,060.5", "1.060,5", "1\xa0060,5", "1 060.5", "1'060.5"])
def test_thousands_marks_that_can_be_nothing_else(tmp_path, cell):
    files = {"a.jpg": scene(0, (1100, 100)), "l.csv": f'{HEADER}a.jpg,cat,20,10,"{cell}",50'}
    assert boxes(read(tmp_path, files)) == {"a.jpg": [("cat", 20, 10, 1060.5, 50)]}


def test_yolo_settings_name_their_folders_in_any_case(tmp_path):
    files = {
        f"{name}/{name}.{kind}": text for name in "ab" for kind, text in [("jpg", None), ("txt", YOLO_CAT)]
    }
    dataset = read(tmp_path, files | {"data.yaml": "train: A\ntest: B\nnames: [cat]"})
    assert splits(dataset) == {"train": ["a"], "test": ["b"]}


def test_full_width_letters_make_a_similar_name(tmp_path):
    assert kinds(read(tmp_path, {"a.jpg": None, "a.xml": voc(CAT, ("ｃａｔ", 1, 1, 9, 9))})) == {
        "SIMILAR_NAMES": 1
    }


def test_a_drawing_is_not_taken_for_its_picture(tmp_path):
    make(tmp_path, {"x/a.jpg": None, "l.csv": HEADER + "a.jpg,cat,20,10,60,50"})
    (tmp_path / "y").mkdir()
    scene(0).save(tmp_path / "y/a.jpg", comment=SIGNATURE)
    assert boxes(read_dataset(tmp_path)) == {"x/a.jpg": [CAT]}
