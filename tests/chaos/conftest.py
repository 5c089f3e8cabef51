from tests.shared_hub import hub as hub
from tests.shared_hub import site as site
