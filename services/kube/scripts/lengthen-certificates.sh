write_certificates ${renewed[@]+"${renewed[@]}"}
