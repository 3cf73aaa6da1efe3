"""DFM-Net (Zhang, Ji, Wang, Fu and Zhao, ACM MM 2021), the network that DQPFPNet extends."""

from examples.dfmnet.network import DFMNet

__all__ = ["DFMNet"]
