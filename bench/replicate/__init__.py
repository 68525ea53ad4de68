"""The studies of both works, through the public interface. Run them from `bench`, as modules."""
