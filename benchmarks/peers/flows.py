"""nfstream with its statistics on and no dissection, from a capture to CSV."""

import sys

from nfstream import NFStreamer

if __name__ == "__main__":
    NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0, n_meters=1).to_csv(sys.argv[2])
