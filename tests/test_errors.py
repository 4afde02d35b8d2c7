import pytest

from shoalwork.errors import is_disk_full


@pytest.mark.parametrize("words", ["No space left on device", "There is not enough space on the disk."])
def test_a_full_disk_is_known_in_the_words_of_each_system(words):
    assert is_disk_full(RuntimeError(f'IO Error: Could not write file "spill": {words}'))
    assert not is_disk_full(RuntimeError("IO Error: Access is denied."))
