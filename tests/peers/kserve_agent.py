"""KServe's own server around ONNX files, each a model named by its stem: PORT FILE..."""

import sys
from pathlib import Path

import kserve
import onnxruntime
import uvicorn


class Agent(kserve.Model):
    def __init__(self, file):
        super().__init__(file.stem)
        self.session, self.ready = onnxruntime.InferenceSession(file), True
        (self.input,) = self.session.get_inputs()

    def get_input_types(self):
        return [{"name": self.input.name, "datatype": "FP32", "shape": [-1, *self.input.shape[1:]]}]

    def predict(self, payload, headers=None):
        (scores,) = self.session.run(None, {self.input.name: payload.inputs[0].as_numpy()})
        output = kserve.InferOutput("scores", list(scores.shape), "FP32", scores.ravel().tolist())
        return kserve.InferResponse(payload.id or "0", self.name, [output])


class OnLoopback(uvicorn.Config):
    def __init__(self, app, **options):
        super().__init__(app, **options | {"host": "127.0.0.1"})


if __name__ == "__main__":
    _, port, *files = sys.argv
    # KServe has no setting for its address, and would listen on every interface.
    uvicorn.Config = OnLoopback
    server = kserve.ModelServer(http_port=int(port), enable_grpc=False)
    server.start([Agent(Path(file)) for file in files])
