from lsq.linear.numpy_lstsq import lstsq
from lsq.runtime.settings import threads
