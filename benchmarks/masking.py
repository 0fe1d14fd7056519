"""Does masking take time in step with the text, even text made to slow a pattern down?

python benchmarks/masking.py
"""

import time

from surestep.state.mask import Mask

SIZE = 100_000
USUAL = "Refund order A-1042 to li@example.com, total 59.00. 请致电13812345678确认订单。"
HOSTILE = ["1", "1 ", "1-", "a", "a.", "a@", "a@a.", "号", "+1", "://a:", "sk-", "eyJ", "card "]
HOSTILE += ["token=", 'token="', "password is ", "-----BEGIN PRIVATE KEY-----", "AB12 ", "\\n"]


def seconds(piece: str, size: int) -> float:
    text, began = piece * (size // len(piece)), time.process_time()
    Mask(b"key")(text)
    return time.process_time() - began


def main() -> None:
    seconds(USUAL, 100)
    for piece in [USUAL, *HOSTILE]:
        small, large = seconds(piece, SIZE), seconds(piece, 10 * SIZE)
        print(f"{large:5.2f} s a million characters, {large / small:4.1f} times a tenth: {piece!r}")


if __name__ == "__main__":
    main()
