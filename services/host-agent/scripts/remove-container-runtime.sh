[ -e "$state/runtime" ] || exit 0
# Images with the optional scripts know what they installed.
if [ "$(<"$state/runtime")" = image ] || { $has_optional_scripts && [ "$(<"$state/runtime")" != adopted ]; }; then
  run_image_script_if_present "uninstall-$runtime.sh"
fi
release runtime
rm -f "$state/runtime"
