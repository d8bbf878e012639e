#!/usr/bin/env bash
# Every run behind the results pages in docs, into runs/results. Finished runs are kept.
#
#   python3 scripts/run.py bash scripts/results/all.sh [SECTION...]
#
# `replay` needs REPLAY to name the task file, and `buildings` needs PLANS to name the folder of real floor plans.
# The image sections need DATA to name the folder that
# `envmap fewshot download` filled with Omniglot, Flowers, Textures and Birds.
set -euo pipefail
cd "$(dirname "$0")/../.."
out=runs/results
mkdir -p $out

placed() {
    python scripts/benchmarks/measure.py envmap compare --out $out/placed
}

others() {
    envmap compare --seeds 1 --out $out/others --learners \
        poem,versa,versa-point,versa-variational,cnp,maml,maml-first-order,finetune
}

suite() {
    envmap compare --suite --learners poem,protonet,gru,poem-beta,transformer,lstm-meta --seeds 1 --out $out/suite
}

appended() {
    envmap compare --encoder appended --out $out/appended
}

paper() {
    envmap compare --preset paper --split seed --width 8 --steps 1000 --seeds 1 --out $out/paper
    envmap train --preset paper --width 48 --steps 2000 --out $out/paper-wide --resume
}

# Takes the name of the output folder, the sensor, and further options.
under() {
    envmap compare --sensor "$2" --steps 300 --episodes 50 --set validations=1 --set validation_tasks=2 \
        --out "$out/sensor-$1" "${@:3}"
}

sensors() {
    for sensor in pixels noisy camera; do under $sensor $sensor; done
}

hard() {
    under camera-ruined camera --sensor-args '{"ruined": 0.5}' --learners poem,protonet
    python scripts/results/hard_readings.py $out/sensor-{noisy,camera,camera-ruined}
}

many_looks() {
    for model in crossing-pixels crossing-noisy crossing-camera; do envmap eval $model --passes 10 --episodes 50; done
    envmap eval crossing-noisy --sensor-args '{"base": 0.2, "slope": 0}' --passes 3 --episodes 50 \
        --against crossing,log-odds
    envmap eval crossing-noisy --split valid --episodes 300 --against bayes
}

pipeline() {
    python scripts/benchmarks/measure.py envmap pipeline --set settler_steps=0 --set optimal.input=memory --seed 1 \
        --out $out/pipeline --resume
}

# Seed 0 is shipped, and the pipeline trains seed 1.
agents() {
    for role in optimal explorer; do
        envmap agent train --role $role --input memory --seed 2 --out $out/$role-2 --resume
        envmap agent eval $out/$role-2
    done
}

replay() {
    for model in crossing crossing-protonet crossing-gru crossing-pixels; do
        envmap eval $model --tasks "$REPLAY" --against constant,occupancy,bayes
    done
    envmap eval $out/pipeline/mapper --tasks "$REPLAY"
    envmap eval $out/paper-wide --tasks "$REPLAY"
    for learner in poem protonet gru; do
        envmap eval $out/paper/learners/$learner/seed-0 --tasks "$REPLAY"
    done
}

# scripts/shipping/ship.py scores the other three worlds.
worlds() {
    for world in LavaCrossingS11N5:occupancy,bayes KeyCorridorS3R3:occupancy; do
        envmap train --env MiniGrid-${world%:*}-v0 --steps 2000 --out $out/${world%:*} --resume
        envmap eval $out/${world%:*} --walked 0.25 --against ${world#*:}
    done
}

new_worlds() {
    for families in known valid; do python scripts/results/new_worlds.py $families; done
    python scripts/results/new_worlds.py --plans "$PLANS/movingai"
    python scripts/results/every_env.py
}

adapting() {
    python scripts/results/adapting.py
}

samples() {
    python scripts/results/sample_means.py
}

routes() {
    envmap agent train --env MiniGrid-MultiRoom-N4-S5-v1 --input memory --out $out/optimal-MultiRoom --resume
    envmap agent eval $out/optimal-MultiRoom
    for world in SimpleCrossingS11N5-v0:200 FourRooms-v0:60 MultiRoom-N4-S5-v1:20; do
        for agent in posterior-route optimistic-route; do
            envmap agent eval $agent --env MiniGrid-${world%:*} --episodes ${world#*:}
        done
    done
}

# Takes a mapper and further options. Ten tasks are 100 walks.
tracked() {
    envmap eval "$@" --slip 0.2 --support least-visited --episodes 10
}

tracking() {
    for pose in dead-reckoning tracked; do
        tracked crossing --pose $pose --against log-odds
        tracked four-rooms --pose $pose --against log-odds --env-args '{"max_steps": 200}'
        tracked crossing-noisy --pose $pose --against log-odds
    done
    for sensor in pixels camera; do tracked crossing-$sensor --pose tracked; done
    python scripts/results/tracking.py
}

buildings() {
    local kth=$out/kth
    [ -d $kth ] || python scripts/results/unpack_kth.py "$PLANS/kth" $kth
    envmap train --env $kth --sensor range --set bfloat16=true --set validations=0 --out $out/kth-mapper --resume
    for percent in 25 50 75; do
        envmap eval buildings --env $kth --support survey-$percent --episodes 100 --against nearest,$out/kth-mapper
    done
    envmap eval robot-maps --env $kth --episodes 100
    envmap train --from buildings --env $kth --steps 1500 --learning-rate 7e-4 --set validations=0 \
        --out $out/kth-adapted --resume
    envmap eval $out/kth-adapted --env $kth --episodes 100
    for map in nav2/depot turtlebot3/map; do
        envmap eval buildings --env "$PLANS/ros/$map.yaml" --episodes 30 --against nearest
    done
    python scripts/results/mapex.py "$PLANS/mapex/kth_test_maps.npz"
}

robots() {
    mkdir -p $out/{robots,houses}
    tar -xf "$PLANS/houseexpo/plans-1cm.tar.gz" -C $out/houses
    tar -xf "$PLANS/robots/maps.tar.gz" -C $out/robots
    for mapper in robot-maps buildings; do python -m scripts.results.robots $out/{robots,houses} --mapper $mapper; done
}

hard_tasks() {
    for study in recipe predicted expert; do python scripts/results/hard_tasks.py $study; done
}

ablations() {
    python scripts/results/ablations.py
}

arrays() {
    python scripts/results/arrays.py
}

forest() {
    local env=(--env examples.forest:Forest)
    time {
        envmap train "${env[@]}" --support random --settler-steps 0 --out $out/forest --resume
        envmap render $out/forest "${env[@]}" --agent random --out assets/forest.gif
    }
    envmap eval $out/forest "${env[@]}" --support random --against constant,nearest
}

# After scripts/shipping/ship_worlds.py has collected the episodes.
maze_game() {
    python -m scripts.results.maze_game sizes controls
    python -m scripts.results.maze_game learners --episodes 5
}

no_layouts() {
    for world in rays maze; do python -m scripts.results.no_layouts $world; done
}

layer() {
    python -m scripts.results.layer
}

world_agents() {
    for world in FourRooms DoorKey-8x8; do
        envmap agent train --env MiniGrid-$world-v0 --input memory --out $out/optimal-$world --resume
        envmap agent eval $out/optimal-$world
    done
}

# Takes a mapper, its world, and further options for PPO. A shipped agent is not trained again.
explorers_in() {
    local count=$out/$1-count information=$out/$1-information
    local train=(envmap agent train --env "$2" --role explorer --resume "${@:3}")
    if [ "$1" = crossing ]; then count=crossing-explorer; else "${train[@]}" --out "$count"; fi
    if [ "$1" = four-rooms ]; then
        information=four-rooms-information
    else
        "${train[@]}" --input belief --bonus information --out "$information"
    fi
    envmap explore "$1" --agents "random,frontier,information-gain,$count,$information" --out "$out/explore-$1"
    envmap explore "$1" --agents "frontier,$count,$information" --split valid --out "$out/explore-$1-valid"
}

# It needs the `minihack` extra.
any_world() {
    python scripts/results/world_agents.py --methods routes,frontier,frontier-to-goal
    python scripts/results/world_agents.py --methods window,recurrent --seeds 1
    python scripts/results/world_agents.py --methods predicted --tasks rays --seeds 1
    envmap render $out/world-agents/maze/routes-0 --steps 1000 --show 0-last:3 --out assets/minihack.gif
}

explorers() {
    explorers_in four-rooms MiniGrid-FourRooms-v0
    explorers_in crossing MiniGrid-SimpleCrossingS11N5-v0
    explorers_in multi-room MiniGrid-MultiRoom-N4-S5-v1 --steps 300000
    envmap explore four-rooms --until-errors 0.5 --out $out/stopping
}

planners() {
    python scripts/results/planner_designs.py
}

inputs() {
    python scripts/results/compare_inputs.py
}

study() {
    python -m scripts.results.probe_study $out/study
    cp $out/study/200000/forgetting.png assets/
}

# Takes the name of the output folder, the source, and further options.
fewshot() {
    local learners=poem,protonet
    case $2 in omniglot | flowers) learners+=,finetune,maml-head ;; esac
    envmap fewshot compare --out "$out/$1-$2" --source "$2" --data "$DATA" --learners $learners --seeds 1 "${@:3}"
}

partial() {
    for source in omniglot flowers textures birds; do fewshot random $source; done
    for source in flowers textures birds; do fewshot disjoint $source --crops disjoint; done
}

dinov2=$out/vit_small_patch14_dinov2.safetensors

fetch_dinov2() {
    [ -f $dinov2 ] || python scripts/results/dinov2_weights.py $dinov2
}

omniglot() {
    local train=(envmap fewshot train --source omniglot --data "$DATA" --task standard --backbone deep-conv --size 84)
    "${train[@]}" --out $out/omniglot --resume
    "${train[@]}" --steps 5500 --set width=32 --set bfloat16=true --out $out/omniglot-wide --resume
    for run in omniglot omniglot-wide; do envmap fewshot eval $out/$run; done
}

classifier() {
    fetch_dinov2
    python scripts/results/classifier.py "$DATA" resnet18.a1_in1k $dinov2
}

many_sources() {
    envmap fewshot train --source omniglot,flowers,textures,birds --data "$DATA" --task standard --steps 1000 \
        --out $out/many-sources --resume
    envmap fewshot eval $out/many-sources
}

standard() {
    fetch_dinov2
    fewshot standard omniglot --task standard
    for source in flowers textures birds; do fewshot standard $source --task standard --backbone $dinov2 --frozen; done
}

image_paper() {
    envmap fewshot train --source flowers --data "$DATA" --preset paper --input-size 32 --steps 60 \
        --out $out/image-paper --resume
}

maps="placed others appended paper sensors hard many_looks pipeline agents worlds world_agents explorers planners inputs"
maps+=" suite study new_worlds adapting samples routes tracking hard_tasks ablations arrays forest any_world layer"
images="partial standard omniglot many_sources classifier image_paper"
for section in ${@:-$maps ${REPLAY:+replay} ${PLANS:+buildings robots} ${DATA:+$images}}; do
    echo "== $section"
    $section
done
