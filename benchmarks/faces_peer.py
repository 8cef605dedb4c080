"""Face system one as it is usually written, with OpenCV's reader and dlib's own network. Prints the best cosine.

python benchmarks/faces_peer.py WEIGHTS PHOTO VIDEO
"""

import sys

import cv2
import dlib
import numpy as np

weights, photo, video = sys.argv[1:]
detector = dlib.get_frontal_face_detector()
landmarks = dlib.shape_predictor(f"{weights}/shape_predictor_5_face_landmarks.dat")
network = dlib.face_recognition_model_v1(f"{weights}/dlib_face_recognition_resnet_model_v1.dat")


def faces(bgr: np.ndarray, doublings: int) -> list[np.ndarray]:
    image = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    vectors = [network.compute_face_descriptor(image, landmarks(image, box)) for box in detector(image, doublings)]
    return [np.array(vector) / np.linalg.norm(vector) for vector in vectors]


(enrolled,), capture, seen = faces(cv2.imread(photo), 1), cv2.VideoCapture(video), []
rate = round(capture.get(cv2.CAP_PROP_FPS))
for number, _ in enumerate(iter(capture.grab, False)):
    if number % rate == rate // 2:
        seen += faces(capture.retrieve()[1], 0)
print(max(seen @ enrolled))
