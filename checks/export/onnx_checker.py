"""Reads a JSON list of models' paths, and prints what ONNX's checker says of each that it refuses."""

import json
import sys

import onnx

complaints = {}
for path in json.load(sys.stdin):
    try:
        onnx.checker.check_model(path, full_check=True)
    except Exception as error:
        complaints[path] = str(error)
json.dump(complaints, sys.stdout)
