#!/usr/bin/env bash
# Every run behind docs/results.md, into runs/results. Finished runs are kept.
#
#   python3 scripts/run.py bash scripts/results.sh [SECTION...]
#
# The replay section needs REPLAY to name the task file; the other sections need nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
out=runs/results
mkdir -p $out

placed() {
    time envmap compare --out $out/placed
}

others() {
    envmap compare --out $out/placed --learners \
        poem,protonet,gru,maml,maml-first-order,versa,versa-point,versa-variational,cnp,finetune
}

appended() {
    envmap compare --encoder appended --out $out/appended
}

paper() {
    envmap compare --preset paper --split seed --width 8 --steps 1000 --seeds 1 --out $out/paper
}

pipeline() {
    time envmap pipeline --seed 1 --out $out/pipeline --resume
}

# Seed 0 is shipped, and the pipeline trains seed 1.
agents() {
    for role in optimal explorer; do
        envmap agent train --role $role --seed 2 --out $out/$role-2 --resume
        envmap agent eval $out/$role-2
    done
}

replay() {
    for model in crossing crossing-protonet crossing-gru; do
        envmap eval $model --tasks "$REPLAY" --against constant,occupancy,bayes
    done
    envmap eval $out/pipeline/mapper --tasks "$REPLAY"
    for learner in poem protonet gru; do
        envmap eval $out/paper/learners/$learner/seed-0 --tasks "$REPLAY"
    done
}

for section in ${@:-placed others appended paper pipeline agents ${REPLAY:+replay}}; do
    echo "== $section"
    $section
done
