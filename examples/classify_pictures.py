"""Label pictures from five examples of each class. The default backbone is downloaded once.

python examples/classify_pictures.py [BACKBONE]
"""

import sys
from pathlib import Path

from envmap.workflows.fewshot.classifier import Classifier

pictures = Path(__file__).with_name("pictures")
classifier = Classifier.from_folder(pictures / "known", sys.argv[1] if len(sys.argv) > 1 else None)
new = sorted((pictures / "new").glob("*.png"))
result = classifier.predict(new)

for path, label, unknown in zip(new, result.labels, result.unknown, strict=True):
    print(f"{path.name}: {label}, or with chance {unknown:.0%} none of these")
