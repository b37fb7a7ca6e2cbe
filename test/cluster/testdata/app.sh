#!/bin/sh
# The pod's own program, which knows nothing of egressbox. Its first act is to go out.
curl -fsS https://first.example.org >/dev/null 2>&1
echo "first.example.org: $?"
echo "api.example.com: $(curl -fsS https://api.example.com 2>&1)"
trap exit TERM
httpd -f -p 8080 -h /www &
wait
