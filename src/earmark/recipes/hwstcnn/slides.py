"""The conditions of the HWSTCNN slides (Ghezaiel, Brun and Lezoray, ICPR 2020), and their accuracies in percent."""

FULL = 15  # Seconds of training speech for each speaker.
TRAINING = (8, 12, FULL)
TESTS = (1.5, 3, None)  # Seconds. None is the whole utterance.
INPUTS = (2, 4)

DATA = (
    "The slides' figures are among 2,484 LibriSpeech speakers, with 12 to 15 s of training speech in seven "
    "utterances and three test utterances each, and among 462 TIMIT speakers. They mention no session kept apart."
)
LIBRISPEECH = {  # For each of TESTS.
    "rawcnn": (94.28, 96.87, 98.91),
    "sincnet": (91.51, 97.57, 98.93),
    "hwstcnn": (97.38, 98.97, 99.28),
    "hwstcnn-trained-8s": (96.86, 98.76, 99.12),
    "hwstcnn-trained-12s": (97.20, 98.93, 99.25),
}
TIMIT = {"rawcnn": 98.62, "sincnet": 99.13, "hwstcnn": 98.12}


def with_training(seconds: int) -> str:
    """The name of HWSTCNN with so much training speech."""
    return "hwstcnn" if seconds == FULL else f"hwstcnn-trained-{seconds}s"


def with_input(seconds: int) -> str:
    return f"hwstcnn-input-{seconds}s"
