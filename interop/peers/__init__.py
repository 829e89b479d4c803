"""Starts and drives the real programs that Lakelet is tested beside, one module for each.

Importing this package pins the environment that all of them inherit.
"""

import os
import time

os.environ.update(
    # PySpark hands timestamps over in the zone of the Python process.
    TZ="UTC",
    # The JVM encodes file names, and so partition values, by the locale.
    LC_ALL="C.UTF-8",
    # No AWS client may look for real credentials, or ask the network for them.
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testaccess",
    AWS_SECRET_ACCESS_KEY="testsecret",
    AWS_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
time.tzset()
