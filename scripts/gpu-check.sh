#!/bin/bash
# Tries the bundle that it lies in on this machine's GPU, in under a quarter of an hour, and ends with one table.
#
#   gpu-check [--cpu | --emulation FOLDER] [CHECK...]
#
# The options make a dry run at small sizes, which tests this script and says nothing about a GPU. PYTHON
# names an interpreter with PyTorch, torchvision, timm, safetensors and scikit-learn; checks that need it are
# skipped without. PHOTOS names class folders of JPEG files, to time a step from those too. Logs go to a new
# folder within OUT, or within the temporary folder.
# shellcheck disable=SC2317 # the checks are called by name
set -uo pipefail

# Name, seconds at most, title. Each is a function check_NAME below, whose last line of output is shown.
checks="
selftest    180  launch selftest, with two NCCL ranks and a report
training    60   a short training, from an empty cache
resume      45   fp16, stopped and continued, bit for bit
ranks       45   a training on two NCCL ranks
attention   60   a vision transformer, stopped and continued, bit for bit
multilabel  45   a short multilabel training
detect      45   a short detection training, at several sizes
pyramid     45   a short detection training on a feature pyramid
semantic    45   a short semantic training, validated in tiles
compress    60   a short compress training in TF32, and a file decoded on the CPU
segment     45   a short segment training, with 3D convolutions
contrast    60   a short contrast training in TF32
speed       90   ResNet-50, Millrace
photos      60   ResNet-50, Millrace from JPEG files
convnext    90   ConvNeXt-T, Millrace
vit         90   ViT-S, Millrace
eager       45   ResNet-50, PyTorch eager
parity      240  parity with PyTorch
compiled    150  ResNet-50, torch.compile
convnext_compiled 150  ConvNeXt-T, torch.compile
vit_compiled      150  ViT-S, torch.compile
"
BUDGET_SECONDS=870
SKIPPED=77

here=$(dirname "$(realpath "$0")")
launch=$here/bin/launch
: "${PYTHON:=python3}"

# ---- Helpers ----

skip() {
    echo "$1"
    exit $SKIPPED
}

need_pytorch() {
    "$PYTHON" -c 'import torch, torchvision' || skip "$PYTHON lacks PyTorch or torchvision"
    [[ $peer_device == cpu ]] || "$PYTHON" -c 'import torch; assert torch.cuda.is_available()' ||
        skip "this PyTorch sees no GPU"
}

# Lets so many ranks share the GPUs, if there are fewer of those. NCCL then takes each for a machine of its own.
share_gpu() {
    ((gpus >= $1)) || export MILLRACE_CUDA_SHARE=1
}

# number KEY FILE: the last value of a key in JSON.
number() {
    grep -o "\"$1\": *[-0-9.e+]*" "$2" | tail -n 1 | sed 's/.*: *//' | grep .
}

# train TASK NAME OPTION...: on the task's generated data, into the run folder NAME.
train() {
    local task=$1 name=$2
    shift 2
    [[ -d $OUT/$task ]] || "$launch" init "$task" "$OUT/$task" || return
    "$launch" "$OUT/$task/run.toml" --set run.dir="$OUT/$name" --set run.device="$device" --set run.ranks=1 \
        "${small[@]}" "$@"
}

# The same for a task on images, which a dry run shrinks.
train_on_images() {
    train "$1" "$2" "${small_images[@]}" "${@:3}"
}

# learned NAME TAG FLOOR. A dry run is too short to learn, and only has to log the score.
learned() {
    local score
    score=$(number "$2" "$OUT/$1/metrics.jsonl") || return
    printf '%s %.3f\n' "$2" "$score"
    [[ -n $dry_run ]] || awk -v score="$score" -v floor="$3" 'BEGIN { exit !(score >= floor) }'
}

# prepare_speed NAME: one step of the run that a network's speeds are taken on; it leaves its settings for the peer.
prepare_speed() {
    [[ -f $OUT/$1/metrics.jsonl ]] ||
        train_on_images classify "$1" --stop-at 1 --set model.arch="${networks[$1]}" "${timed[@]}"
}

own_speed() {
    prepare_speed "$1" && "$launch" bench "$OUT/$1" --json >"$OUT/$1.json" &&
        printf '%.0f samples/s\n' "$(number trainer_samples_per_s "$OUT/$1.json")"
}

# peer_speed NAME OPTION...
peer_speed() {
    local name=$1 speed
    shift
    need_pytorch
    [[ $name == speed ]] || "$PYTHON" -c 'import timm' || skip "$PYTHON lacks timm"
    prepare_speed "$name" || return
    [[ -n $dry_run ]] || grep -q '"precision": *"bf16"' "$OUT/$name/choices.json" || skip "this GPU has no bf16"
    "$PYTHON" "$here/bench/peer.py" step "$OUT/$name" --device "$peer_device" --precision bf16 "${peer_steps[@]}" \
        "$@" >"$OUT/peer.json" && speed=$(number samples_per_s "$OUT/peer.json") || return
    printf '%.0f samples/s' "$speed"
    [[ ! -s $OUT/$name.json ]] || awk -v ours="$(number trainer_samples_per_s "$OUT/$name.json")" -v theirs="$speed" \
        'BEGIN { printf "; Millrace is %.2f times as fast", ours / theirs }'
    echo
}

compiled_speed() {
    need_pytorch
    local headers
    headers=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))')
    [[ -f $headers/Python.h ]] || skip "torch.compile needs Python.h; install python3-dev"
    peer_speed "$1" --compile
}

# ---- The checks ----

check_selftest() {
    share_gpu 2
    XDG_CACHE_HOME=$OUT/selftest-cache "$launch" selftest --report "$OUT/selftest.json" "${small_step[@]}"
}

check_training() {
    train_on_images classify training && learned training val/top1 0.8
}

# resumes NAME STEPS STOP OPTION...: a run that is stopped on the way must end as an unbroken one does.
resumes() {
    local name=$1 steps=$2 stop=$3 run
    local settings=(--set run.steps="$steps" "${@:4}")
    train_on_images classify "$name-whole" "${settings[@]}" &&
        train_on_images classify "$name-parts" "${settings[@]}" --stop-at "$stop" &&
        train_on_images classify "$name-parts" "${settings[@]}" || return
    for run in "$OUT/$name"-{whole,parts}; do
        "$launch" export "$run" "$run.safetensors" --checkpoint last || return
    done
    cmp "$OUT/$name"-{whole,parts}.safetensors && echo "$steps steps equal $stop and $((steps - stop))"
}

check_resume() {
    local settings=()
    [[ $device == cpu ]] || settings=(--set run.precision=fp16)
    resumes resume 12 5 "${settings[@]}"
}

# With 197 tokens, several blocks of a fused kernel add to each gradient, and an order that is not fixed shows.
check_attention() {
    local steps=12 settings=(--set data.size=224) fused
    [[ -z $dry_run ]] || steps=2 settings=(--set data.size=16 --set data.batch=2 --set data.val=)
    resumes attention $steps $((steps / 2)) --set model.arch=vit_tiny --set optimizer.lr=0.001 "${settings[@]}" ||
        return
    fused=$(grep -c '\.attention.*\(cudnn_fused\|tiles\)' "$OUT/attention-whole/choices.json")
    echo "the same bits, with fused kernels in $fused kinds of call"
}

check_ranks() {
    share_gpu 2
    train_on_images classify ranks --set run.ranks=2 --set model.sync_bn=true && learned ranks val/top1 0.8
}

check_multilabel() {
    train_on_images multilabel tags && learned tags val/map_class 0.7
}

# The CPU must find the latents that the device coded.
check_compress() {
    local score ours theirs
    train_on_images compress codec --set data.size=64 --set run.precision=tf32 &&
        score=$(learned codec val/psnr 20) || return
    ours=$("$launch" encode "$OUT/codec" "$OUT/compress/data/val/000.png" "$OUT/000.mrz" --json \
        --set run.device="$device" | grep -o '"latents": "[0-9a-f]*"') || return
    theirs=$("$launch" decode "$OUT/codec" "$OUT/000.mrz" "$OUT/000.png" --json --set run.device=cpu) || return
    [[ $theirs == *"$ours"* ]] && echo "$score, and the same latents"
}

check_segment() {
    train_on_images segment clips && learned clips val/j 0.7
}

check_detect() {
    train_on_images detect boxes --set augment.sizes=48,64,80 && learned boxes val/map50 0.7
}

check_pyramid() {
    train detect pyramid --set model.arch=fpn --set model.backbone=resnet_small --set augment.mosaic=0.5 &&
        learned pyramid val/coco_map50 0.7
}

check_semantic() {
    train_on_images semantic pixels --set model.backbone=resnet_small && learned pixels val/miou 0.6
}

check_contrast() {
    train contrast clouds --set run.precision=tf32 && learned clouds val/retrieval_top5 0.2
}

check_speed() {
    own_speed speed
}

# With no cache, so every image is decoded for every step.
check_photos() {
    [[ -n ${PHOTOS:-} ]] || skip "PHOTOS names no folder"
    train_on_images classify photos --stop-at 1 --set model.arch="${networks[speed]}" "${timed[@]}" \
        --set data.train="$(realpath "$PHOTOS")" --set data.val= --set data.cache=off &&
        "$launch" bench "$OUT/photos" --json >"$OUT/photos.json" &&
        printf '%.0f samples/s; the loader alone gives %.0f\n' "$(number pipeline_samples_per_s "$OUT/photos.json")" \
            "$(number loader_samples_per_s "$OUT/photos.json")"
}

check_convnext() {
    own_speed convnext
}

check_vit() {
    own_speed vit
}

check_eager() {
    peer_speed speed
}

check_compiled() {
    compiled_speed speed
}

check_convnext_compiled() {
    compiled_speed convnext
}

check_vit_compiled() {
    compiled_speed vit
}

check_parity() {
    need_pytorch
    share_gpu 3
    "$PYTHON" -c 'import pytest' || export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$here/python
    MILLRACE_BUILD=$here "$PYTHON" -m pytest "$here/tests/parity" --quiet -p no:cacheprovider \
        --basetemp "$OUT/parity" --device "$device" ${dry_run:+-k resnet_small}
}

# ---- Running them ----

choose_target() {
    device=cuda peer_device=cuda small=() small_images=() small_step=() peer_steps=(--warm-up 10 --steps 40)
    declare -gA networks=([speed]=resnet50 [convnext]=convnext_tiny [vit]=vit_small)
    timed=(--set data.size=224 --set data.batch=256)
    label="speeds at 224 px, batch 256, in bf16 if the card has it"
    if [[ -n $dry_run ]]; then
        [[ $dry_run == emulation ]] || device=cpu
        peer_device=cpu peer_steps=(--warm-up 1 --steps 2)
        small=(--set run.steps=4 --set data.batch=8)
        small_images=(--set data.size=16 --set model.width=8)
        small_step=(--set model.arch=resnet_small --set data.batch=8 "${small_images[@]}")
        networks[speed]=resnet18 timed=(--set data.size=32)
        label="DRY RUN on the $dry_run, with no GPU: the speeds are at 32 px, with ResNet-18 for ResNet-50, and mean nothing"
    fi
    probe=$("$here/libexec/millrace/trainer" --probe) || exit
    gpus=$(number devices <(echo "$probe"))
}

# Each check is this script again, so that `timeout` can end it with everything that it started.
run_check() {
    local name=$1 limit=$2 title=$3 start=$SECONDS result detail
    limit=$((limit < BUDGET_SECONDS - start ? limit : BUDGET_SECONDS - start))
    echo "$title ..." >&2
    if ((limit <= 0)); then
        result=FAILED detail="no time was left"
    else
        GPU_CHECK_ONE=$name timeout --kill-after=5 "$limit" "$0" </dev/null >"$OUT/$name.log" 2>&1
        local code=$?
        detail=$(grep --text . "$OUT/$name.log" | tail -n 1 | cut -c 1-120)
        case $code in
        0) result=ok ;;
        "$SKIPPED") result=skipped ;;
        124 | 137) result=FAILED detail="took more than $limit s" ;;
        *) result=FAILED ;;
        esac
    fi
    echo "| $title | $result | $((SECONDS - start)) | ${detail//|//} |"
}

case ${1:-} in
--cpu) export GPU_CHECK_DRY_RUN=CPU && shift ;;
--emulation)
    MILLRACE_CUDA_DIR=$(realpath -e "${2:?name the folder of the emulation}") || exit 2
    export GPU_CHECK_DRY_RUN=emulation MILLRACE_CUDA_DIR
    shift 2
    ;;
-*) sed -n '2,/^# shellcheck/{/shellcheck/!s/^# \?//p}' "$0" && exit 2 ;;
esac
dry_run=${GPU_CHECK_DRY_RUN:-}
choose_target
if [[ -n ${GPU_CHECK_ONE:-} ]]; then
    "check_$GPU_CHECK_ONE"
    exit
fi

for name; do
    declare -F "check_$name" >/dev/null || { echo "there is no check called $name" >&2 && exit 2; }
done
[[ $device == cpu ]] || ((gpus > 0)) || skip "Nothing was checked, as there is no GPU: $probe"
mkdir -p "${OUT:=${TMPDIR:-/tmp}}" && OUT=$(mktemp -d "$(realpath "$OUT")/gpu-check-XXXXXX") || exit
export OUT PYTHON XDG_CACHE_HOME=$OUT/cache
table=$(while read -r name limit title; do
    [[ -n $name && ($# == 0 || " $* " == *" $name "*) ]] && run_check "$name" "$limit" "$title"
done <<<"$checks")
card=$([[ -n $dry_run ]] || nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null | head -n 1)
printf '\n%s; %s\nLogs: %s\n\n' "$("$launch" --version)${card:+ on $card}" "$label" "$OUT"
printf '| Check | Result | Seconds | Detail |\n| --- | --- | --- | --- |\n%s\n' "$table" | tee "$OUT/table.md"
[[ $table != *"| FAILED |"* ]]
