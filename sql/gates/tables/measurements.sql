SELECT measurements.*, visit_id FROM measurements JOIN visits USING (visit)
