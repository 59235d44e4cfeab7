[ -e "$state/runtime" ] || exit 0
# An image with the optional scripts removes only what it installed, so it is safe beside the owner's runtime.
if [ "$(<"$state/runtime")" = image ] || { $has_optional_scripts && [ "$(<"$state/runtime")" != adopted ]; }; then
  run_image_script_if_present "uninstall-$runtime.sh"
fi
release runtime
rm -f "$state/runtime"
