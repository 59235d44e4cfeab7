#!/bin/bash
sed "s|@PROGRAMS@|$PWD/../libexec/k0s|; s|@KUBECTL@|$PWD/../bin/kubectl|" ../libexec/k0s/k0s >/usr/bin/k0s
chmod 755 /usr/bin/k0s
