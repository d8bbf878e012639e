"""Small made-up image sets in each source's official layout. A class is a colour, and an image is noise on it."""

import json

import numpy as np
from PIL import Image
from scipy.io import savemat

CLASSES, EACH = 15, 6
VARIANTS = ["F/A-18", "Cessna 172", *(f"737-{n}00" for n in range(CLASSES - 2))]


def picture(way, number, size=(40, 30)):
    colour = np.random.default_rng(way).integers(40, 216, 3)
    noise = np.random.default_rng([way, number]).integers(-40, 40, (size[1], size[0], 1))
    return Image.fromarray((colour + noise).astype(np.uint8))


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def write_windows_text(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\xef\xbb\xbf" + "\r\n".join([*lines, "", ""]).encode())


def _splits(data, file, names):
    write_windows_text(
        data / "splits" / file, [json.dumps({"train": names[:5], "valid": names[5:10], "test": names[10:]})]
    )


def _all():
    return enumerate(np.ndindex(CLASSES, EACH), start=1)


def folder(root, names=tuple(f"class {n}" for n in range(CLASSES)), each=EACH):
    for way, number in np.ndindex(len(names), each):
        save(picture(way, number), root / names[way] / f"{number}.png")
    return root


def stripes(root):
    """Here a class is the direction of faint stripes, and each image has a colour of its own."""
    y, x = np.mgrid[:32, :32]
    for _, (way, number) in _all():
        rng, angle = np.random.default_rng([way, number]), np.pi * way / CLASSES
        wave = 25 * np.sin(0.8 * (x * np.cos(angle) + y * np.sin(angle)))
        pixels = rng.integers(30, 226, 3) + wave[..., None]
        save(Image.fromarray(pixels.astype(np.uint8)), root / f"class {way}/{number}.png")
    return root


def aircraft(data):
    """Each picture has a white strip at the bottom, which its box leaves out."""
    root, variants = data / "fgvc-aircraft-2013b", []
    for n, (way, number) in _all():
        image = picture(way, number)
        image.paste("white", (0, 24, 40, 30))
        save(image, root / f"data/images/{n:07d}.jpg")
        variants.append(f"{n:07d} {VARIANTS[way]}")
    write_windows_text(root / "data/images_variant_trainval.txt", variants[::2])
    write_windows_text(root / "data/images_variant_test.txt", variants[1::2])
    write_windows_text(root / "data/images_box.txt", [f"{n:07d} 0 1 39 16" for n, _ in _all()])
    _splits(data, "aircraft_splits.json", VARIANTS)
    return root


def birds(data):
    names = [f"{n + 1:03d}.Bird_{n}" for n in range(CLASSES)]
    _splits(data, "cu_birds_splits.json", names)
    return folder(data / "CUB_200_2011/images", names).parent


def flowers(data):
    for n, (way, number) in _all():
        save(picture(way, number), data / f"flowers-102/jpg/image_{n:05d}.{'JPG' if n % 2 else 'jpg'}")
    savemat(data / "flowers-102/imagelabels.mat", {"labels": np.uint8([[way + 1 for _, (way, _) in _all()]])})
    _splits(data, "vgg_flower_splits.json", [f"{n + 1:03d}.st. john's wort" for n in range(CLASSES)])
    return data / "flowers-102"


def fungi(data):
    parts = {name: {"images": [], "annotations": [], "categories": []} for name in ("train", "val")}
    for n, (way, number) in _all():
        name, coco = f"images/1{way}_Amanita_æ/{n}.JPG", parts["train" if number else "val"]
        save(picture(way, number), data / "fungi" / name)
        coco["images"].insert(0, {"id": n, "file_name": name, "width": 40})
        coco["annotations"].append({"id": 0, "image_id": n, "category_id": way})
    for name, coco in parts.items():
        write_windows_text(data / f"fungi/{name}.json", [json.dumps(coco, ensure_ascii=False)])
    _splits(data, "fungi_splits.json", [f"{n:04d}.Amanita" for n in range(CLASSES)])
    return data / "fungi"


def omniglot(data):
    alphabets = ("images_background/Greek", "images_background/Tagalog", "images_evaluation/Angelic")
    return folder(data / "omniglot-py", [f"{alphabet}/character0{n}" for alphabet in alphabets for n in range(5)])


def textures(data):
    names = [f"{letter}ed" for letter in "abcdefghijklmno"]
    _splits(data, "dtd_splits.json", names)
    folder(data / "dtd/dtd/images", names)
    (data / "dtd/dtd/images/aed/.directory").touch()
    return data / "dtd/dtd"


def ilsvrc(data):
    """Each split's graph is a root over two nodes, which share a leaf and span three each."""
    names = [f"n{n:08d}" for n in range(CLASSES)]

    def graph(first):
        own = names[first : first + 5]
        inner = {f"root{first}": ["a", "b"], "a": own[:3], "b": own[2:]}
        return [{"wn_id": name, "children_ids": below} for name, below in (inner | dict.fromkeys(own, ())).items()]

    graphs = {"TRAIN": graph(0), "VALID": graph(5), "TEST": graph(10)}
    write_windows_text(data / "splits/ilsvrc_2012_dataset_spec.json", [json.dumps({"split_subgraphs": graphs})])
    root = folder(data / "ILSVRC2012_img_train", names)
    save(picture(99, 0), root / names[0] / "copy.JPEG", format="PNG")
    write_windows_text(root / "ImageNet_CUBirds_duplicates.txt", ["# a title", f"{names[0]}/copy.JPEG  # bird.jpg"])
    return root


def mscoco(data):
    """Each object lies on black, with room round it for the grown box. One box is outside its picture."""
    names = [f"thing {n}" for n in range(CLASSES)]
    coco = {"images": [], "annotations": [], "categories": [{"id": n, "name": name} for n, name in enumerate(names)]}
    for n, (way, number) in _all():
        scene = Image.new("RGB", (100, 80))
        scene.paste(picture(way, number), (30, 20))
        save(scene, data / f"mscoco/train2017/{n:012d}.jpg", quality=95)
        coco["images"].append({"id": n, "width": 100, "height": 80})
        coco["annotations"].append(
            {"image_id": n, "category_id": way, "bbox": [36, 25, 28, 20.5], "segmentation": [[]]}
        )
    coco["annotations"].append({"image_id": 1, "category_id": 0, "bbox": [200, 5, 3, 3]})
    write_windows_text(data / "mscoco/instances_train2017.json", [json.dumps(coco)])
    _splits(data, "mscoco_splits.json", names)
    return data / "mscoco"


def quickdraw(data, rows=EACH):
    """A class is a shade of grey."""
    names = [f"the thing {n}" for n in range(CLASSES)]
    (data / "quickdraw").mkdir(parents=True)
    for way, name in enumerate(names):
        np.lib.format.open_memmap(data / f"quickdraw/{name}.npy", "w+", np.uint8, (rows, 784))[:EACH] = 10 * way
    _splits(data, "quickdraw_splits.json", names)
    return data / "quickdraw"


def traffic_signs(data):
    for way, track, frame in np.ndindex(5, 2, 12):
        save(picture(way, track), data / f"GTSRB/Final_Training/Images/{way:05d}/{track:05d}_{frame:05d}.ppm")
    (data / "GTSRB/Final_Training/Images/00000/GT-00000.csv").write_text("Filename;Width")
    splits = {"train": [], "valid": [], "test": [f"{n:02d}.Limit (3.5 t)" for n in range(5)]}
    write_windows_text(data / "splits/traffic_sign_splits.json", [json.dumps(splits)])
    return data / "GTSRB"
