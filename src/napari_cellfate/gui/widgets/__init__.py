"""The parts from which every dock is built."""
