# Lets the tests train on MNIST where the CI machine keeps a copy beside the checkout.
# shellcheck shell=bash
if [[ -z ${LEARNSIM_DATA-} && -d ../shared/data ]]; then
  LEARNSIM_DATA=$(realpath ../shared/data)
  export LEARNSIM_DATA
fi
